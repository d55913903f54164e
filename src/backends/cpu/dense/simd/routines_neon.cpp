#include "backends/cpu/dense/simd/finish.h"
#include "backends/cpu/dense/simd/input.h"
#include "backends/cpu/dense/simd/lane_tiles.h"

namespace octavo::cpu::dense {
namespace {

using Ints = Neon::Ints;

struct FloatStep : PlainWeights {
  template <int Lane>
  static void add(Ints& low, Ints& high, Ints x, VectorPair w) {
    asm volatile(
        "fmla %0.4s, %2.4s, %4.s[%5]\n\t"
        "fmla %1.4s, %3.4s, %4.s[%5]"
        : "+&w"(low), "+w"(high)
        : "w"(w.low), "w"(w.high), "w"(x), "n"(Lane));
  }
};

struct WordStep {
  // The first weight of every column's pair, and then the second.
  static VectorPair arrange(VectorPair w) {
    const auto low = int16x8_t(w.low), high = int16x8_t(w.high);
    return {vreinterpretq_s32_s16(vuzp1q_s16(low, high)), vreinterpretq_s32_s16(vuzp2q_s16(low, high))};
  }

  // A lane of 16 bits can come only from the lower 16 registers, which "x" asks for.
  template <int Lane>
  static void add(Ints& low, Ints& high, Ints x, VectorPair w) {
    asm volatile(
        "smlal %0.4s, %2.4h, %4.h[%5]\n\t"
        "smlal2 %1.4s, %2.8h, %4.h[%5]\n\t"
        "smlal %0.4s, %3.4h, %4.h[%6]\n\t"
        "smlal2 %1.4s, %3.8h, %4.h[%6]"
        : "+&w"(low), "+&w"(high)
        : "w"(w.low), "w"(w.high), "x"(x), "n"(2 * Lane), "n"(2 * Lane + 1));
  }
};

}  // namespace

const InputRoutines kNeonInput = input_routines<Neon>();
const Finishers kNeonFinishers = finishers<Neon>();
const Multiplier kNeonFloats{WeightFormat::kFloat, 1, kPanel, multiply<LaneTiles<FloatStep, 256>>};
const Multiplier kNeonWords{WeightFormat::kInt16, 2, kPanel, multiply<LaneTiles<WordStep>>};

}  // namespace octavo::cpu::dense
