// Converts an input of few channels and any layout to cells; see ../cells.h. A thread writes one cell.
#pragma once

#include "backends/cuda/hopper/kernels/packing.cuh"
#include "backends/cuda/hopper/kernels/unfold_params.h"
#include "backends/cuda/mma/kernels/params.h"

namespace octavo::cuda::warp_mma {

template <class Source, class Input, int kHeight, int kWidth, int kChannels>
OCTAVO_INLINE void make_cells(const hopper::UnfoldParams& p) {
  constexpr int kValues = kHeight * kWidth * kChannels, kInPiece = 16 / sizeof(Input);
  using One = Vector<Source, 1>;
  let_next_kernel_start();
  const u32 cell = blockIdx.x * kCellThreads + threadIdx.x;
  u32 image = cell;
  const int x = split_off(image, p.x.positions) * kWidth + p.x.start;
  const int y = split_off(image, p.y.positions) * kHeight + p.y.start;
  const char* corner = p.source + image * p.strides[0] + y * p.strides[2] + x * p.strides[3];
  auto* pieces = reinterpret_cast<Vector<Input, kInPiece>*>(p.matrix + u64(cell) * p.pitch);
  wait_for_previous_kernel();
  if (cell >= p.rows) return;

#pragma unroll
  for (int first = 0; first < kValues; first += kInPiece) {
    float values[kInPiece] = {};
#pragma unroll
    for (int i = first; i < first + kInPiece && i < kValues; ++i) {
      const int channel = i % kChannels, across = i / kChannels % kWidth, down = i / kChannels / kWidth;
      const char* from = corner + (channel * p.strides[1] + down * p.strides[2] + across * p.strides[3]);
      One value = hopper::padding_of<Source>(p.source_zero);
      if (u32(y + down) < p.y.input && u32(x + across) < p.x.input)
        value = *reinterpret_cast<const One*>(from);
      values[i - first] = element(value, 0);
    }
    pieces[first / kInPiece] = hopper::pack_values<Source, Input>(p, values);
  }
}

}  // namespace octavo::cuda::warp_mma
