// The arguments of gemm.cuh. Those that it shares with the wgmma kernels mean the same, and `bursts` counts
// the steps of one crew.
#pragma once

#include "backends/cuda/hopper/kernels/params.h"

namespace octavo::cuda::warp_mma {

constexpr int kCellThreads = 256;

struct Params : hopper::ProductParams {
  const char* pixels;
  int pitch, pixel_bytes;
  bool resident;     // Each step's weights have a slot of their own, and are fetched for the first tile only.
  int weight_slots;  // Of one crew.
};

}  // namespace octavo::cuda::warp_mma
