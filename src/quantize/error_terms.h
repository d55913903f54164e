// With t[c] = 1 / factor[c]^2, and leaving out constants, the error that rounding a family causes is the sum
// of
//
//   for each tensor:    max(reach[c]^2 / t[c]) * sum(importance[c] * t[c])
//   for each product:   sum over filters k of importance[k] * max(w[k][c]^2 * t[c]) * sum(variance[c] / t[c])
//
// Each term's error() also adds to the channels' slopes, for which the maxima are softened into high powers.
#pragma once

#include <cstdint>
#include <vector>

namespace octavo {

// Compensated rounding leaves about this share of the error that rounding to the nearest would cause.
constexpr double kWeightErrorLeft = 0.4;

// The derivative of the error by log t[c] is the rising terms less the falling ones. They go as the powers
// 1, 8, -1 and -16 of t[c].
struct Slope {
  double rounding = 0, weight_peak = 0, weight_rounding = 0, peak = 0;

  // The multiple of t[c] at which they would cancel, if all other channels stayed.
  double best_move() const;
};

// One end of a tensor's grid: the largest of the channels' squared reaches.
struct End {
  std::vector<double> squares;

  double largest(const double* t) const;

  void share_out(double error, const double* t, Slope* slopes) const;
};

struct TensorTerm {
  int64_t first;
  End above, below;  // The same, for a symmetric grid.
  std::vector<double> importance;
  double amax;  // In the user's model.

  double error(const double* t, Slope* slopes) const;
};

// One group of a product's filters.
struct WeightTerm {
  static constexpr int64_t kLanes = 4;  // The pitch is a multiple of it.

  int64_t first, pitch;
  std::vector<float> squares;  // [filter][pitch]: the largest of a window, over the largest of the filter.
  std::vector<double> importance;  // By filter, times its largest square.
  std::vector<double> variances;   // By channel, summed over the taps.

  double error(const double* t, Slope* slopes) const;
};

}  // namespace octavo
