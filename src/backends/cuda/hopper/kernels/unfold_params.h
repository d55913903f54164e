// The arguments of unfold.cuh.
#pragma once

#include "backends/cuda/params.h"

namespace octavo::cuda::hopper {

// A thread copies a run of kUnfoldRun elements of depth, in each of kUnfoldRows rows. A warp's runs adjoin.
constexpr int kUnfoldRun = 4, kUnfoldRows = 4, kUnfoldWarps = 4;

// Position g reads the inputs g * stride + start + tap * dilation.
struct UnfoldAxis {
  Divisor positions, taps;
  int input, stride, start, dilation;
};

struct UnfoldParams {
  const char* source;
  long long strides[4];  // In bytes: image, channel, row, column.
  float source_scale, source_zero;
  Quantizer packing;
  UnfoldAxis y, x;
  Divisor channels;
  int rows, depth;
  char* matrix;
  int pitch;  // In bytes.
};

}  // namespace octavo::cuda::hopper
