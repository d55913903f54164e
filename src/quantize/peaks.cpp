#include "quantize/peaks.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace octavo {
namespace {

// Under an exponential tail, i times the gap below the i-th highest value has the tail's mean. The highest
// value is left out, to be the test of the rest.
float spacing(std::span<const float> ranking) {
  float sum = 0;
  for (size_t i = 1; i + 1 < ranking.size(); ++i) sum += (i + 1) * (ranking[i] - ranking[i + 1]);
  return sum / (ranking.size() - 2);
}

// The largest one, the next two, the next four and so on, and one beyond all that the channels showed.
std::vector<Tails::Overshoot> merge_overshoots(std::vector<float> seen) {
  if (seen.empty()) return {};
  std::ranges::sort(seen, std::greater<>());
  const double each = 1.0 / seen.size();

  std::vector<Tails::Overshoot> merged{{seen[0] + 1, each / 2}};
  for (size_t first = 0; first < seen.size(); first = 2 * first + 1) {
    const size_t count = std::min(first + 1, seen.size() - first);
    merged.push_back({seen[first + (count - 1) / 2], count * each});
  }
  return merged;
}

float median(std::vector<float> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + values.size() / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

Peaks::Peaks(int channels) {
  Ranking empty;
  empty.fill(-INFINITY);
  highs_ = lows_ = std::vector(channels, empty);
}

void Peaks::add(std::span<const float> values) {
  const size_t channels = highs_.size();
  if (channels == 0 || values.empty()) return;
  std::vector<float> high(channels, -INFINITY), low(channels, INFINITY);
  for (size_t first = 0; first < values.size(); first += channels) {
    for (size_t c = 0; c < channels; ++c) {
      const float value = values[first + c];
      high[c] = value > high[c] ? value : high[c];
      low[c] = value < low[c] ? value : low[c];
    }
  }
  const auto insert = [](Ranking& ranking, float value) {
    if (value <= ranking.back()) return;
    for (float& place : ranking)
      if (value > place) std::swap(value, place);
  };
  for (size_t c = 0; c < channels; ++c) {
    insert(highs_[c], high[c]);
    insert(lows_[c], -low[c]);
  }
  ++samples_;
}

Tails Peaks::tails(const std::vector<Ranking>& side, const std::vector<Ranking>& other) const {
  // The lower half of the samples is no tail.
  const size_t ranked = std::min(samples_, std::clamp<int64_t>(samples_ / 2, 4, kKept));
  Tails result;
  for (const Ranking& ranking : side) result.peaks.push_back(ranked == 0 ? 0 : ranking[0]);
  if (ranked < 4) {
    // Nothing shows that a weak channel stays weak.
    const float highest = std::max(std::ranges::max(result.peaks), 0.0F);
    for (const float peak : result.peaks) result.units.push_back(highest - peak);
    result.overshoots = {{1, 1}};
    return result;
  }
  const auto span = [&](size_t c) { return std::max(side[c][1] + other[c][1], 0.0F); };
  std::vector<float> absolute, relative, overshoots;
  for (size_t c = 0; c < side.size(); ++c) {
    result.units.push_back(spacing({side[c].data(), ranked}));
    if (span(c) == 0) continue;
    absolute.push_back(result.units[c]);
    relative.push_back(result.units[c] / span(c));
  }
  // So few gaps are a noisy measure, and too short a tail costs far more than too long a one. A channel that
  // has hardly fired says nothing of its strength, and is taken to be like the others.
  const float typical = median(absolute), typical_share = median(relative);
  constexpr float kLargest = 8;  // One corrupt sample must not stretch the tails further.
  for (size_t c = 0; c < side.size(); ++c) {
    const bool seldom = std::abs(side[c][ranked - 1]) <= span(c) / 4 && side[c][0] + 4 * typical > 0;
    float& unit = result.units[c];
    unit = std::max({unit, typical_share * span(c), seldom ? typical : 0});
    if (unit > 0) overshoots.push_back(std::min((side[c][0] - side[c][1]) / unit, kLargest));
  }
  result.overshoots = merge_overshoots(std::move(overshoots));
  return result;
}

}  // namespace octavo
