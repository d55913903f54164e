// Writes each window of a convolution as one row of a matrix; see ../unfold.h.
#pragma once

#include "backends/cuda/hopper/kernels/packing.cuh"
#include "backends/cuda/hopper/kernels/unfold_params.h"

namespace octavo::cuda::hopper {

// One element of depth, from the corner of its window.
struct WindowPlace {
  int y, x;
  s64 bytes;
};

template <bool kChannelsInner>
OCTAVO_INLINE WindowPlace place_in_window(const UnfoldParams& p, u32 index) {
  const int inner_channel = kChannelsInner ? split_off(index, p.channels) : 0;
  const int x = split_off(index, p.x.taps) * p.x.dilation, y = split_off(index, p.y.taps) * p.y.dilation;
  return {y, x, (inner_channel + index) * p.strides[1] + y * p.strides[2] + x * p.strides[3]};
}

// Only loads, where it can be one access: whatever used a value here would wait for it.
template <class Source>
OCTAVO_INLINE Vector<Source, kUnfoldRun> gather_run(const UnfoldParams& p, u32 row,
                                                    const WindowPlace (&places)[kUnfoldRun], bool adjacent) {
  using Run = Vector<Source, kUnfoldRun>;
  const int x = split_off(row, p.x.positions) * p.x.stride + p.x.start;
  const int y = split_off(row, p.y.positions) * p.y.stride + p.y.start;
  const char* corner = p.source + row * p.strides[0] + y * p.strides[2] + x * p.strides[3];
  const auto is_inside = [&](const WindowPlace& place) {
    return u32(y + place.y) < p.y.input && u32(x + place.x) < p.x.input;
  };
  const char* first = corner + places[0].bytes;
  if (adjacent && is_inside(places[0]) && is_inside(places[kUnfoldRun - 1]) && u64(first) % alignof(Run) == 0)
    return *reinterpret_cast<const Run*>(first);
  Run run{};
#pragma unroll
  for (int i = 0; i < kUnfoldRun; ++i) {
    const Vector<Source, 1> one = is_inside(places[i])
                                      ? *reinterpret_cast<const Vector<Source, 1>*>(corner + places[i].bytes)
                                      : padding_of<Source>(p.source_zero);
    run.words[i * sizeof(Source) / 4] |= u32(one.words[0]) << 8 * (i * sizeof(Source) % 4);
  }
  return run;
}

template <class Source, class Input, bool kChannelsInner>
OCTAVO_INLINE void unfold(const UnfoldParams& p) {
  let_next_kernel_start();
  const int first = (blockIdx.y * 32 + threadIdx.x % 32) * kUnfoldRun;
  const int first_row = (blockIdx.x * kUnfoldWarps + threadIdx.x / 32) * kUnfoldRows;
  WindowPlace places[kUnfoldRun];
  bool adjacent = true;
#pragma unroll
  for (int i = 0; i < kUnfoldRun; ++i) {
    places[i] = place_in_window<kChannelsInner>(p, min(first + i, p.depth - 1));
    // In an image as small as the window, the next channel's row adjoins too, but has padding before it.
    adjacent = adjacent && places[i].y == places[0].y && places[i].x >= places[max(i - 1, 0)].x &&
               places[i].bytes == places[0].bytes + i * s64(sizeof(Source));
  }
  wait_for_previous_kernel();
  if (first >= p.depth) return;

  Vector<Source, kUnfoldRun> runs[kUnfoldRows];
#pragma unroll
  for (int r = 0; r < kUnfoldRows; ++r)
    runs[r] = gather_run<Source>(p, min(first_row + r, p.rows - 1), places, adjacent);
#pragma unroll
  for (int r = 0; r < kUnfoldRows; ++r) {
    float values[kUnfoldRun];
#pragma unroll
    for (int i = 0; i < kUnfoldRun; ++i) values[i] = element(runs[r], i);
    char* to = p.matrix + s64(first_row + r) * p.pitch + first * sizeof(Input);
    if (first_row + r < p.rows)
      *reinterpret_cast<Vector<Input, kUnfoldRun>*>(to) = pack_values<Source, Input>(p, values);
  }
}

}  // namespace octavo::cuda::hopper
