#include "backends/cpu/dense/simd/finish.h"
#include "backends/cpu/dense/simd/input.h"
#include "backends/cpu/dense/simd/portable.h"
#include "backends/cpu/dense/simd/tiles.h"

namespace octavo::cpu::dense {
namespace {

using Ints = Portable::Ints;
using Unsigned = Portable::Unsigned;
using Floats = Portable::Floats;

struct FloatStep {
  // Not fused: where the processor has no such instruction, fmaf is a slow call.
  static void add(Ints& sums, Ints x, Ints w) { sums = Ints(Floats(sums) + Floats(x) * Floats(w)); }
};

struct WordStep {
  static Ints low_half(Ints pair) { return Ints(Unsigned(pair) << 16) >> 16; }
  static void add(Ints& sums, Ints x, Ints w) {
    sums = Ints(Unsigned(sums) + Unsigned(low_half(x) * low_half(w)) + Unsigned((x >> 16) * (w >> 16)));
  }
};

}  // namespace

const InputRoutines kPortableInput = input_routines<Portable>();
const Finishers kPortableFinishers = finishers<Portable>();
const Multiplier kPortableFloats{WeightFormat::kFloat, 1, kPanel,
                                 multiply<RegisterTiles<Portable, FloatStep, 3, 4, 1, 256>>};
const Multiplier kPortableWords{WeightFormat::kInt16, 2, kPanel,
                                multiply<RegisterTiles<Portable, WordStep, 3, 4>>};

}  // namespace octavo::cpu::dense
