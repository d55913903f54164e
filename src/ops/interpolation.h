// Resize along one axis: which input positions each output position reads, and with what weights.
// Coordinates are FP32, as in ONNX Runtime, so that ties between two nearest positions fall the same way.
#pragma once

#include "ops/geometry.h"

namespace octavo {

struct Interpolation {
  enum class Mode { kNearest, kLinear, kCubic };
  enum class Coordinates { kHalfPixel, kSymmetric, kPytorch, kAlignCorners, kAsymmetric, kTfNearest, kCrop };
  enum class Rounding { kHalfDown, kHalfUp, kFloor, kCeil };

  Mode mode;
  Coordinates coordinates;
  Rounding rounding;
  float cubic_coefficient;
  bool exclude_outside, antialias;

  // Without one, the scale is the ratio of the two sizes.
  std::optional<float> scale;
  float crop_start = 0, crop_end = 1;

  float scale_between(int64_t from, int64_t to) const;
  // Only antialiasing makes it depend on the scale.
  int taps(float at_scale) const;
  AxisTable table(int64_t from, int64_t to) const;
};

// From a Resize node's attributes, with no scale or crop yet.
Interpolation interpolation_of(const Attributes& attributes);

}  // namespace octavo
