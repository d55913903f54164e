// sdot is exact. It takes signed activations: the product of mixed signs belongs to a later extension, which
// Cortex-A78 and Neoverse N1 lack.
#include "backends/cpu/dense/simd/lane_tiles.h"

namespace octavo::cpu::dense {
namespace {

struct ByteStep : PlainWeights {
  template <int Lane>
  static void add(Neon::Ints& low, Neon::Ints& high, Neon::Ints x, VectorPair w) {
    asm volatile(
        "sdot %0.4s, %2.16b, %4.4b[%5]\n\t"
        "sdot %1.4s, %3.16b, %4.4b[%5]"
        : "+&w"(low), "+w"(high)
        : "w"(w.low), "w"(w.high), "w"(x), "n"(Lane));
  }
};

}  // namespace

const Multiplier kDotprodBytes{.format = WeightFormat::kInt8,
                               .depth_multiple = 4,
                               .columns = kPanel,
                               .multiply = multiply<LaneTiles<ByteStep>>,
                               .centre = 128};

}  // namespace octavo::cpu::dense
