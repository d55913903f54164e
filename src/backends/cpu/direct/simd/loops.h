// The table of loops for the instruction set at hand.
#pragma once

#include "backends/cpu/direct/simd/convert.h"
#include "backends/cpu/direct/simd/copy.h"
#include "backends/cpu/direct/simd/functions.h"
#include "backends/cpu/direct/simd/gather.h"

namespace octavo::cpu {

constexpr Loops kTheseLoops{.copy = copy_plane,
                            .load = load_array,
                            .store = store_array,
                            .from_half = from_half,
                            .to_half = to_half,
                            .look_up = look_up,
                            .gated_sum = gated_sum,
                            .window_maximum = window_maximum,
                            .window_sum = window_sum,
                            .apply = apply_array,
                            .silu = silu_array,
                            .blend_rows = blend_rows,
                            .weighted_sum = weighted_sum};

}  // namespace octavo::cpu
