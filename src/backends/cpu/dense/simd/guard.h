// Exact sums at the rate of vpmaddubsw, and above it.
//
// That instruction adds two products into an int16 lane, and saturates. But calibrated activations are mostly
// far below their range, so a lane nearly always holds the products of one step, and often those of 2, 4 or 8
// steps (the *run*), which then need only one widening. The guard proves that for every lane of a block, once
// for all panels, and moves the largest values of the few that fail to a list. Those are multiplied singly.
// Each block chooses its own run from a sample of its rows. Data can change the speed, never the result.
//
// A single step is safe, for any weights, if its two activations add up to at most 256. A longer run is safe
// if |x| |w| <= 32767 in Euclidean norms, for the positive and for the negative weights of every filter in
// that lane. That allows runs about twice as long as a bound on the activations alone.
//
// With a zero point in mid-range the operands swap (*centred*): x - zx is the signed one and w + 128 the
// unsigned. The positive values of a lane may then add up to 127, and so may the negative ones. Each row
// starts at -128 times its sum.
#pragma once

#include "backends/cpu/dense/routines.h"

namespace octavo::cpu::dense {

// Fills Block::limits for these panels.
void find_limits(const uint8_t* weights, ptrdiff_t panel_bytes, int64_t panels, int16_t* limits);

// Both choose the block's run and list its spills, or return false if widening would be quicker.
bool guard_unsigned(Block& block);
bool guard_centred(Block& block);

}  // namespace octavo::cpu::dense
