#include "backends/cpu/direct/simd/rows.h"

static_assert(HWY_TARGET <= HWY_AVX3, "this file's flags should select Highway's target");

const octavo::cpu::RowLoops octavo::cpu::kAvx512RowLoops = kTheseRowLoops;
