// The arguments of gemm.cuh. Those that it shares with the wgmma kernels mean the same, and `bursts` counts
// the steps of one crew.
#pragma once

#include "backends/cuda/sparse/kernels/params.h"

namespace octavo::cuda::warp_mma {

constexpr int kCellThreads = 256;

// Sparse weights come in groups of 16 columns by 64 bytes of depth: the kept bytes, then their places. A step
// is [64 bytes of depth][group]. See two_of_four.h.
constexpr int kKeptGroupBytes = 16 * 32, kSparseGroupBytes = kKeptGroupBytes + 32 * 4;

struct Params : hopper::ProductParams {
  const char* pixels;
  int pitch, pixel_bytes;
  bool resident;     // Each step's weights have a slot of their own, and are fetched for the first tile only.
  int weight_slots;  // Of one crew.
};

}  // namespace octavo::cuda::warp_mma
