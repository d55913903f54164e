#include "backends/cpu/dense/simd/avx512.h"
#include "backends/cpu/dense/simd/finish.h"
#include "backends/cpu/dense/simd/tiles.h"

namespace octavo::cpu::dense {
namespace {

using Ints = Avx512::Ints;

struct FloatStep {
  static void add(Ints& sums, Ints x, Ints w) { asm("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w)); }
};

}  // namespace

const Finishers kAvx512Finishers = finishers<Avx512>();
const Multiplier kAvx512Floats{WeightFormat::kFloat, 1, kMaxColumns,
                               multiply<RegisterTiles<Avx512, FloatStep, kTileRows, 4>>};

}  // namespace octavo::cpu::dense
