// A tensor of any strides, as an argument of a kernel that runs one node whole.
#pragma once

#include "backends/cuda/params.h"

namespace octavo::cuda {

struct Strided {
  static constexpr int kMostAxes = 8;
  void* data;  // Null for an input that is omitted.
  int rank;
  float scale;  // These two are for codes.
  int zero_point;
  Divisor extents[kMostAxes];
  long long strides[kMostAxes];
};

}  // namespace octavo::cuda
