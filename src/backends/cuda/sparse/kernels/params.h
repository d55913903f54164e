// The sparse kernel's arguments, and the layouts on which it agrees with the host.
#pragma once

#include "backends/cuda/hopper/kernels/params.h"

namespace octavo::cuda::sparse {

constexpr int kMaxWarpgroups = 3, kMaxSlots = 8;

// A *slice* is what one MMA takes of the weights: 64 filters by 64 bytes of depth. It holds their kept bytes,
// and then their places; see two_of_four.h.
constexpr int kSliceDepth = 64, kKeptBytes = 64 * 32, kSliceBytes = kKeptBytes + 128 * 4;

// Of so many filters by `k` bytes of depth, with or without their zeros.
constexpr int weight_bytes(int filters, int k, bool sparse) {
  return sparse ? filters * k / 64 * kSliceBytes / kSliceDepth : filters * k;
}

// An MMA leaves a thread the rows g and g + 8 of its warp's 16. They are given the adjacent filters 2 g and
// 2 g + 1.
constexpr int row_of_filter(int filter) { return filter / 16 * 16 + filter % 2 * 8 + filter % 16 / 2; }

// A warpgroup's filters of one image pass through shared memory in panels whose rows are this long.
constexpr int panel_width(int mmas, int element_bytes) { return mmas * element_bytes == 1 ? 64 : 128; }

struct Params {
  // Its weights are slices: [column][depth][warpgroup][MMA]. Its columns and borders are plain_constants().
  hopper::ProductParams product;
  hopper::TensorMap stores[2], loads[hopper::kMaxLoads];
  int slots;           // Of each warpgroup; see staging.cuh.
  int padded_filters;  // For which there are constants.
};

}  // namespace octavo::cuda::sparse
