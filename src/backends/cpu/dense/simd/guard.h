// Exact sums at the rate of vpmaddubsw, and above it.
//
// That instruction adds two products into an int16 lane, and saturates. But calibrated activations are mostly
// far below their range, so a lane nearly always holds the products of one step, and often those of 2 to 32
// steps (the *run*), which then need only one widening. The guard proves that for every lane of a block, once
// for all panels, and moves the largest values of the few that fail to a list. Those are multiplied singly.
// Each block chooses its own run from a sample of its rows. Data can change the speed, never the result.
//
// A single step is safe, for any weights, if its two activations add up to at most 256. A longer run is safe
// if |x| |w| <= 32767 in Euclidean norms, for the positive and for the negative weights of every filter in
// that lane. That allows runs about twice as long as a bound on the activations alone.
//
// With a zero point in mid-range the operands swap (*centred*): x - zx is the signed one and w + 128 the
// unsigned. A step is then safe if the positive values of a lane add up to at most 127, and the negative ones
// too. A run starts at -128 times the sum of its lane, and its additions wrap, so only its true result has to
// fit: |x - zx| |w| <= 32767 again. Those starts follow each row's values, 32 bits for each run.
#pragma once

#include "backends/cpu/dense/routines.h"

namespace octavo::cpu::dense {

// A centred run is a multiple of so many steps.
constexpr int kCentredSteps = 4;

// One row in so many helps to choose the run.
constexpr int kSampleStep = 7;
// Nanoseconds on Zen 3 for one panel: a value in single steps, and a spill.
constexpr float kSingleStepCost = 0.178f, kSpillCost = 1.3f;

// The more lanes are unsafe, the more of them lose several values.
static constexpr float spills_per_value(float unsafe_share, int run) {
  return unsafe_share / static_cast<float>(2 * run) * (1 + static_cast<float>(run) * unsafe_share);
}

static constexpr Spill spill_of(int row, int at, int value) {
  return {row * kPanel, at / 4 * kStepBytes, 1U << at % 4 * 8, static_cast<uint16_t>(value) * 0x10001U};
}

// Both fill Block::limits for these panels.
void find_limits(const uint8_t* weights, ptrdiff_t panel_bytes, int64_t panels, int16_t* limits);
void find_centred_limits(const uint8_t* weights, ptrdiff_t panel_bytes, int64_t panels, int16_t* limits);

// Both choose the block's run and list its spills, or return false if widening would be quicker.
bool guard_unsigned(Block& block);
bool guard_centred(Block& block);

}  // namespace octavo::cpu::dense
