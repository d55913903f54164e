// A calibrator chooses how much of a tensor's tails to give up for finer steps.
#pragma once

#include "quantize/histogram.h"

namespace octavo {

struct Calibrator {
  enum class Kind { kAuto, kMinMax, kEntropy, kPercentile, kMse };
  Kind kind = Kind::kAuto;
  double percentile = 100;
};

Calibrator parse_calibrator(const std::string& text);

// An empty histogram of the resolution that the calibrator needs. Only `auto` tells channels apart.
Histogram make_histogram(const Calibrator& calibrator, int channels);

// The range at whose ends clipping a little more would cost as much as the finer steps would save. It need
// not include zero.
Range balanced_range(const std::vector<Distribution::Point>& points);

// `seen.range` has no fault, and neither has the result.
Range choose_range(const Distribution& seen, const Calibrator& calibrator, Freedom freedom);

}  // namespace octavo
