// Arguments of the kernels that find the mean and the variance of long rows, and apply them.
#pragma once

#include "backends/cuda/direct/walk_params.h"

namespace octavo::cuda {

// The input is [images][positions][columns], and a row is all positions of some neighbouring columns.
struct MomentsParams {
  static constexpr int kThreads = 256;
  static constexpr int kTurns = 16;  // The positions that a thread takes.
  const void* input;
  long long image_stride, position_stride;
  Dequantizer codes;
  float* parts;            // [images][columns][slabs][2]: a slab's mean, and its squares around that.
  float *means, *factors;  // [images][columns]
  int positions, slabs;
  float epsilon;
};

struct NormalizeParams : MapParams {
  unsigned positions;  // Of loop 1, whose extent in `loops` counts threads.
};

}  // namespace octavo::cuda
