// Sums over the threads of a block, all of which must call.
#pragma once

#include "backends/cuda/primitives.cuh"

namespace octavo::cuda {

struct BlockSum {
  u32 before, total;  // Of the threads with lower numbers, and of all.
};

template <int kThreads>
OCTAVO_INLINE BlockSum sum_over_block(u32 own) {
  __shared__ u32 of_warps[kThreads / 32];
  const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const auto running_sum = [&](u32 x) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const u32 earlier = __shfl_up_sync(~0u, x, distance);
      if (lane >= distance) x += earlier;
    }
    return x;
  };
  const u32 in_warp = running_sum(own);
  __syncthreads();  // An earlier call may still be reading.
  if (lane == 31) of_warps[warp] = in_warp;
  __syncthreads();
  const u32 of_warp = lane < kThreads / 32 ? of_warps[lane] : 0, to_warp = running_sum(of_warp);
  return {__shfl_sync(~0u, to_warp - of_warp, warp) + in_warp - own, __shfl_sync(~0u, to_warp, 31)};
}

}  // namespace octavo::cuda
