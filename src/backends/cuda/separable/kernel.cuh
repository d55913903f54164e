// A depthwise convolution with the convolution that expands its input, the one that projects its result, or
// both. A block loads the input under its tile (tile.cuh). Its warps share out the channels and convolve them
// into shared memory (group.cuh), and then share out the pixels and filters of the projection
// (projection.cuh).
#pragma once

#include "backends/cuda/separable/group.cuh"
#include "backends/cuda/separable/projection.cuh"

namespace octavo::cuda::separable {

// Calls `meanwhile` once the previous kernel has ended, while the input is on its way.
template <class C, class Meanwhile>
OCTAVO_INLINE void fill_slabs(const Params& p, const Tile<C>& tile, int warp, Meanwhile meanwhile) {
  constexpr int kWarps = C::kThreads / 32, kRounds = (C::kBlockGroups + kWarps - 1) / kWarps;
  // Short runs leave registers for the next group's constants, and are over too soon to wait for them.
  constexpr bool kLoadsAhead = C::kRun <= 4 && kRounds > 1, kUnrolls = C::kRows > 0 && kRounds <= 5;
  const int first = C::kProjects ? 0 : blockIdx.y * C::kBlockGroups,
            count = min(C::kBlockGroups, C::kGroups - first);
  const auto load = [&](int place) { return Group<C>(p, first + min(place, count - 1)); };
  Group<C> group = load(warp), next = load(warp + kWarps);
  const Reader<C> reader(p, tile);
  tile.load_input(p);
  meanwhile();
  if (kLoadsAhead && !kUnrolls) stem::settle(group);
  hopper::wait_for_fetches<0>();
  __syncthreads();

  if constexpr (kUnrolls || kRounds == 1) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int place = warp + round * kWarps;
      if (place < count) group.run(p, tile, reader, place);
      group = next, next = load(place + 2 * kWarps);
    }
  } else {
#pragma unroll 1
    for (int place = warp; place < count; place += kWarps) {
      if (kLoadsAhead) next = load(place + kWarps);
      group.run(p, tile, reader, place);
      group = kLoadsAhead ? next : load(place + kWarps);
    }
  }
}

// `projection` is the warp's first task.
template <class C>
OCTAVO_INLINE void project(const Params& p, const Tile<C>& tile, int warp, Projection<C>& projection) {
  const int tasks = Projection<C>::tasks(tile);
  __syncthreads();
#pragma unroll 1
  for (int task = warp; task < tasks;) {
    projection.run(p, tile);
    task += C::kThreads / 32;
    if (task >= tasks) return;
    projection = Projection<C>(p, tile, task);
    projection.load_residuals(p);
  }
}

template <class C>
OCTAVO_INLINE void run(const Params& p) {
  let_next_kernel_start();
  const Tile<C> tile(p);
  const int warp = hopper::warp_index();
  if constexpr (!C::kProjects) {
    fill_slabs(p, tile, warp, [] {});
    __syncthreads();
    store_slabs(p, tile, warp);
  } else if constexpr (C::kRows > 0) {
    // A small tile leaves registers to load the projection's weights while the previous kernel runs.
    Projection<C> projection(p, tile, warp);
    fill_slabs(p, tile, warp, [&] { projection.load_residuals(p); });
    project(p, tile, warp, projection);
  } else {
    fill_slabs(p, tile, warp, [] {});
    Projection<C> projection(p, tile, warp);
    projection.load_residuals(p);
    project(p, tile, warp, projection);
  }
}

}  // namespace octavo::cuda::separable
