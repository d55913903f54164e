#include "quantize/statistics.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "quantize/bounds.h"

namespace octavo {
namespace {

using Points = std::vector<Distribution::Point>;

// In as much data again, about one sample would pass a channel's peak, with `count` values.
void add_tail(Points& points, const Tails& tails, size_t channel, float sign, double count,
              const Range& bounds) {
  if (tails.units[channel] == 0) return;
  for (const auto& [units, share] : tails.overshoots) {
    const double value = sign * (tails.peaks[channel] + units * tails.units[channel]);
    points.push_back({static_cast<float>(std::clamp(value, bounds.low, bounds.high)), count * share});
  }
}

ChannelStatistics statistics_of(const Points& points) {
  ChannelStatistics result;
  if (points.empty()) return result;
  result.reach = balanced_range(points);
  const double least = (result.reach.high - result.reach.low) / 512;
  double total = 0;
  for (const auto& [value, count] : points) {
    total += count;
    result.mean += count * value;
    result.active += std::abs(value) > least ? count : 0;
  }
  result.mean /= total;
  result.active /= total;
  for (const auto& [value, count] : points)
    result.variance += count / total * (value - result.mean) * (value - result.mean);
  return result;
}

}  // namespace

std::vector<Points> expected_values(const Observed& observed, const Range& bounds) {
  const Tails highs = observed.peaks.high_tails(), lows = observed.peaks.low_tails();
  std::vector<Points> channels(highs.peaks.size());
  double values = 0;
  for (const Histogram::Bin& bin : observed.histogram.bins()) {
    values += bin.count;
    // Both edges, because a channel far from zero may fill only one or two bins.
    for (const float edge : {bin.inner, bin.outer})
      channels[bin.channel].push_back(
          {std::clamp(edge, -lows.peaks[bin.channel], highs.peaks[bin.channel]), bin.count / 2});
  }
  // The more positions a sample has, the more of them pass the peak together.
  constexpr double kSpread = 0.25;
  const double count = std::pow(values / channels.size() / observed.peaks.samples(), kSpread);
  // A tensor that has never been negative keeps its unsigned grid.
  const Range limits{observed.histogram.range().low == 0 ? 0 : bounds.low, bounds.high};
  for (size_t c = 0; c < channels.size(); ++c) {
    add_tail(channels[c], highs, c, 1, count, limits);
    add_tail(channels[c], lows, c, -1, count, limits);
  }
  return channels;
}

Statistics summarize(const Graph& graph, const Observations& observations, int threads) {
  Statistics statistics;
  std::vector<ValueId> ids;
  for (const auto& [id, observed] : observations) {
    if (observed.channel_axis == kNone || !range_fault(observed.histogram.range()).empty()) continue;
    ids.push_back(id);
    statistics[id] = {};
  }
  parallel_for(ids.size(), threads, [&](size_t i) {
    const Observed& observed = observations.at(ids[i]);
    for (const Points& points :
         expected_values(observed, proved_bounds(graph, ids[i]).joined(observed.histogram.range())))
      statistics.at(ids[i]).push_back(statistics_of(points));
  });
  return statistics;
}

}  // namespace octavo
