#include "backends/cpu/direct/simd/rows.h"

static_assert(HWY_TARGET <= HWY_AVX2, "this file's flags should select Highway's target");

const octavo::cpu::RowLoops octavo::cpu::kAvx2RowLoops = kTheseRowLoops;
