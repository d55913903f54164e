// A depthwise convolution with the convolution that expands its input, the one that projects its result, or
// both. A block loads the input under its tile (tile.cuh). Its warps share out the channels and convolve them
// into shared memory (group.cuh), and then share out the pixels and filters of the projection
// (projection.cuh).
#pragma once

#include "backends/cuda/separable/group.cuh"
#include "backends/cuda/separable/projection.cuh"

namespace octavo::cuda::separable {

template <class C>
OCTAVO_INLINE void run(const Params& p) {
  constexpr int kWarps = C::kThreads / 32;
  let_next_kernel_start();
  const Tile<C> tile(p);
  const int warp = hopper::warp_index(), first = C::kProjects ? 0 : blockIdx.y * C::kBlockGroups;
  const int groups = min(C::kBlockGroups, C::kGroups - first);
  const auto load_group = [&](int place) { return Group<C>(p, first + min(place, groups - 1)); };
  Group<C> group = load_group(warp);
  wait_for_previous_kernel();
  tile.load_input(p);
  __syncthreads();

  if constexpr (kWarps >= C::kBlockGroups) {
    if (warp < groups) group.run(p, tile, warp);
  } else {
#pragma unroll 1
    for (int place = warp; place < groups; place += kWarps) {
      // Short runs leave registers for the next group's constants, and are over too soon to wait for them.
      if constexpr (C::kRun <= 4) {
        const Group<C> next = load_group(place + kWarps);
        group.run(p, tile, place);
        group = next;
      } else {
        group.run(p, tile, place);
        group = load_group(place + kWarps);
      }
    }
  }

  if constexpr (C::kProjects) {
    const int tasks = Projection<C>::tasks(tile);
    Projection<C> projection(p, tile, warp);
    __syncthreads();
#pragma unroll 1
    for (int task = warp; task < tasks;) {
      projection.run(p, tile);
      task += kWarps;
      if (task < tasks) projection = Projection<C>(p, tile, task);
    }
  } else {
    __syncthreads();
    store_slabs(p, tile, warp);
  }
}

}  // namespace octavo::cuda::separable
