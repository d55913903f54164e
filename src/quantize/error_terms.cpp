#include "quantize/error_terms.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace octavo {

using Lanes = float __attribute__((vector_size(WeightTerm::kLanes * sizeof(float))));

double Slope::best_move() const {
  constexpr int kBisections = 9;  // The last step is 0.5%.
  double move = 1, step = 4;
  for (int i = 0; i < kBisections; ++i, step = std::sqrt(step)) {
    const double square = move * move, eighth = square * square * square * square;
    const double excess =
        rounding * move + weight_peak * eighth - weight_rounding / move - peak / (eighth * eighth);
    if (excess != 0) move = excess > 0 ? move / step : move * step;
  }
  return move;
}

double End::largest(const double* t) const {
  double result = 0;
  for (size_t c = 0; c < squares.size(); ++c) result = std::max(result, squares[c] / t[c]);
  return result;
}

void End::share_out(double error, const double* t, Slope* slopes) const {
  const double top = largest(t);
  if (top == 0) return;
  std::vector<double> shares(squares.size());
  double sum = 0;
  for (size_t c = 0; c < squares.size(); ++c) {
    double share = squares[c] / t[c] / top;
    for (int i = 0; i < 4; ++i) share *= share;
    sum += shares[c] = share;
  }
  for (size_t c = 0; c < squares.size(); ++c) slopes[c].peak += error * shares[c] / sum;
}

double TensorTerm::error(const double* t, Slope* slopes) const {
  const double high = std::sqrt(above.largest(t)), low = std::sqrt(below.largest(t));
  const double noise = std::pow((high + low) / 255, 2) / 12;
  double sum = 0;
  for (size_t c = 0; c < importance.size(); ++c) {
    sum += noise * importance[c] * t[c];
    slopes[c].rounding += noise * importance[c] * t[c];
  }
  above.share_out(sum * high / (high + low), t, slopes);
  below.share_out(sum * low / (high + low), t, slopes);
  return sum;
}

double WeightTerm::error(const double* t, Slope* slopes) const {
  const size_t vectors = pitch / kLanes;
  std::vector<Lanes> scales(vectors), row(vectors), shares(vectors);
  double inputs = 0, steps = 0, total = 0;
  for (size_t c = 0; c < variances.size(); ++c) {
    scales[c / kLanes][c % kLanes] = static_cast<float>(t[c]);
    inputs += variances[c] / t[c];
  }
  for (const double weight : importance) total += weight;
  if (!std::isnormal(total)) return 0;
  for (size_t k = 0; k < importance.size(); ++k) {
    Lanes tops{}, sums{};
    std::memcpy(row.data(), &squares[k * pitch], pitch * sizeof(float));
    for (size_t i = 0; i < vectors; ++i) {
      row[i] *= scales[i];
      tops = row[i] > tops ? row[i] : tops;
    }
    const float top = std::max({tops[0], tops[1], tops[2], tops[3]});
    if (top == 0) continue;
    for (Lanes& share : row) {
      share = share * (1 / top) + 0.01F;  // The floor keeps clear of denormals, which are slow.
      share *= share;
      share *= share;
      sums += share *= share;
    }
    steps += importance[k] * top;
    const auto part =
        static_cast<float>(importance[k] / total * top / (sums[0] + sums[1] + sums[2] + sums[3]));
    for (size_t i = 0; i < vectors; ++i) shares[i] += row[i] * part;
  }

  const double noise = kWeightErrorLeft / (127 * 127 * 12);
  for (size_t c = 0; c < variances.size(); ++c) {
    slopes[c].weight_peak += noise * inputs * total * shares[c / kLanes][c % kLanes];
    slopes[c].weight_rounding += noise * steps * variances[c] / t[c];
  }
  return noise * steps * inputs;
}

}  // namespace octavo
