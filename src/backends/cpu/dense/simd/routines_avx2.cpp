#include "backends/cpu/dense/simd/avx2.h"
#include "backends/cpu/dense/simd/finish.h"
#include "backends/cpu/dense/simd/input.h"
#include "backends/cpu/dense/simd/tiles.h"

namespace octavo::cpu::dense {
namespace {

using Ints = Avx2::Ints;

struct FloatStep {
  // Given the intrinsic, g++ 12 moves the sums from register to register, and spills.
  static void add(Ints& sums, Ints x, Ints w) { asm("vfmadd231ps %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w)); }
};

struct WordStep {
  static void add(Ints& sums, Ints x, Ints w) { Avx2::add_word_pairs(sums, x, w); }
};

}  // namespace

const InputRoutines kAvx2Input = input_routines<Avx2>();
const Finishers kAvx2Finishers = finishers<Avx2>();
// A chunk of 256 steps is half of the first-level cache.
const Multiplier kAvx2Floats{WeightFormat::kFloat, 1, kPanel,
                             multiply<RegisterTiles<Avx2, FloatStep, kTileRows, 2, 4, 256>>};
const Multiplier kAvx2Words{WeightFormat::kInt16, 4, kPanel,
                            multiply<RegisterTiles<Avx2, WordStep, kTileRows, 2, 2>>};

}  // namespace octavo::cpu::dense
