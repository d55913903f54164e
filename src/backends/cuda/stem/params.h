// Arguments of the kernels that begin with a convolution over few channels, and their layouts.
#pragma once

#include "backends/cuda/direct/image_params.h"

namespace octavo::cuda::stem {

// An input of any layout; see cell.cuh.
struct CellSource {
  const char* data;
  long long strides[4];  // In bytes: image, channel, row, column.
  Extent2D size;
  Extent2D origin;  // The first pixel of cell (0, 0).
  float source_scale, source_zero;
  Quantizer packing;
};

// The rest is for pooled.cuh.
constexpr int kBlockThreads = 128, kBlockFilters = 64;
// 16 bytes more than eight cells and than a pixel's codes, which spreads the stores over the banks.
constexpr int kGroupPitch = 144, kPixelPitch = 80;

struct PooledParams {
  CellSource source;
  Filters filters;
  StepConstants constants;
  Quantizer quantizer;
  Pixels output;
  int channels;
  Extent2D convolved, pooled;
  Extent2D lead;  // The convolution's position that is the last but one in the first window.
  int first_column, band_rows;
  Divisor strips, bands;
  bool reverse;
};

}  // namespace octavo::cuda::stem
