// Exact sums at the rate of vpmaddubsw, and above it.
//
// That instruction saturates. But an int16 lane cannot overflow, for any int8 weights, if the activations
// that reach it add up to at most 256. Calibrated activations are mostly far below their range, so that
// nearly always holds for the two in a step, and often for those of 2, 4 or 8 steps (the *run*), which then
// need only one widening. The guard tests every lane of a block, once for all panels, and moves the largest
// values of the few that fail to a list. Those are multiplied singly. Each block chooses its own run from a
// sample of its rows. Data can change the speed, never the result.
//
// With a zero point in mid-range the operands swap (*centred*): x - zx is the signed one and w + 128 the
// unsigned. The positive values of a lane may then add up to 127, and so may the negative ones. Each row
// starts at -128 times its sum.
#pragma once

#include "backends/cpu/dense/routines.h"

namespace octavo::cpu::dense {

// Both choose the block's run and list its spills, or return false if widening would be quicker.
bool guard_unsigned(Block& block);
bool guard_centred(Block& block);

}  // namespace octavo::cpu::dense
