#include "backends/cpu/direct/simd/loops.h"

static_assert(HWY_TARGET <= HWY_AVX2, "this file's flags should select Highway's target");

const octavo::cpu::Loops octavo::cpu::kAvx2Loops = kTheseLoops;
