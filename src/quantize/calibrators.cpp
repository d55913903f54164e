#include "quantize/calibrators.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/check.h"
#include "base/text.h"

namespace octavo {
namespace {

// A bin is then at most 0.1% wide.
constexpr int kFineBits = 10;

Range clipped(const Range& range, double amax) {
  return {std::max(range.low, -amax), std::min(range.high, amax)};
}

// Never zero: in a tensor that is nearly all zeros, the least other magnitude stands in.
double percentile_amax(const Distribution& seen, double percentile) {
  std::vector<Distribution::Point> points = seen.points;
  std::ranges::stable_sort(points, {}, [](const auto& point) { return std::abs(point.value); });
  double total = 0, running = 0;
  for (const auto& point : points) total += point.count;
  for (const auto& point : points) {
    running += point.count;
    if (point.value != 0 && running >= std::round(total * percentile / 100) && running < total)
      return std::abs(point.value);
  }
  return seen.range.amax();
}

// Rounding is taken as uniform noise, but for the values that round to zero.
double least_error_amax(const Distribution& seen, Freedom freedom) {
  constexpr int kPerOctave = 16, kOctaves = 5;
  double best = seen.range.amax(), least = INFINITY;
  for (int i = 0; i <= kPerOctave * kOctaves; ++i) {
    const double amax = seen.range.amax() * std::exp2(-static_cast<double>(i) / kPerOctave);
    const double step = grid_for(clipped(seen.range, amax), freedom).scale, noise = step * step / 12;
    double clipping = 0, rounding = 0;
    for (const auto& point : seen.points) {
      const double size = std::abs(point.value), excess = std::max(size - amax, 0.0);
      clipping += point.count * excess * excess;
      rounding += point.count * (2 * size < step ? size * size : noise);
    }
    if (clipping >= least) break;  // It only grows from here.
    if (clipping + rounding < least) {
      least = clipping + rounding;
      best = amax;
    }
  }
  return best;
}

// KL(P || Q), where P is the first `end` bins with the tail added to the last, and Q is those bins merged
// into `levels` and spread again over the ones that are not empty.
double divergence(const std::vector<double>& bins, size_t end, size_t levels, double total) {
  double kept = 0;
  for (size_t i = 0; i < end; ++i) kept += bins[i];
  if (bins[end - 1] == 0 && kept < total) return INFINITY;
  double sum = 0;
  for (size_t first = 0, last = 0; first < end; first = last) {
    double mass = 0, filled = 0;
    for (; last < end && last * levels / end == first * levels / end; ++last) {
      mass += bins[last];
      filled += bins[last] > 0 ? 1 : 0;
    }
    for (size_t i = first; i < last; ++i) {
      const double p = (bins[i] + (i + 1 == end ? total - kept : 0)) / total;
      if (p > 0) sum += p * std::log(p * filled * kept / mass);
    }
  }
  return sum;
}

// The search of TensorRT's entropy calibrator, over 2048 equal bins of the magnitudes.
double entropy_amax(const Distribution& seen, Freedom freedom) {
  constexpr size_t kBins = 2048;
  const double width = seen.range.amax() / kBins;
  // Our bins are up to twice as wide as these. Each is spread over its own width, or the gaps between them
  // would look like structure worth keeping.
  std::vector<double> bins(kBins);
  for (const auto& point : seen.points) {
    if (point.value == 0) continue;
    const double half = std::ldexp(1.0, std::ilogb(point.value) - kFineBits - 1),
                 size = std::abs(point.value);
    const double from = (size - half) / width, to = std::min<double>((size + half) / width, kBins);
    for (auto index = static_cast<size_t>(from); static_cast<double>(index) < to; ++index) {
      const auto bin = static_cast<double>(index);
      bins[index] += point.count * (std::min(bin + 1, to) - std::max(bin, from)) / (to - from);
    }
  }
  bins[0] = bins[1];  // Relu's spike at zero is kept exactly by any range.
  double total = 0;
  for (const double count : bins) total += count;
  const size_t levels = grid_for(seen.range, freedom).dtype == DType::kUInt8 ? 256 : 128;
  size_t best = kBins, filled = 0;
  double least = INFINITY;
  for (size_t end = 1; end <= kBins; ++end) {
    filled += bins[end - 1] > 0 ? 1 : 0;
    // Over a handful of bins the divergence is near zero however much is clipped.
    if (end < levels || filled < levels / 2) continue;
    const double value = divergence(bins, end, levels, total);
    if (value <= least) {
      least = value;
      best = end;
    }
  }
  return static_cast<double>(best) * width;
}

using Points = std::vector<Distribution::Point>;

// The limit beyond which the values, times `sign`, have this much excess in all. Newton's steps reach it from
// below, and leave ever fewer points.
double limit_with_excess(const Points& points, float sign, double excess, double start) {
  Points beyond;
  for (const auto& [value, count] : points)
    if (sign * value >= start) beyond.push_back({sign * value, count});
  double limit = start;
  for (size_t before = 0; !beyond.empty() && beyond.size() != before;) {
    double sum = 0, total = 0;
    for (const auto& [value, count] : beyond) {
      sum += count * value;
      total += count;
    }
    limit = std::max(limit, (sum - excess) / total);
    before = beyond.size();
    std::erase_if(beyond, [&](const auto& point) { return point.value < limit; });
  }
  return limit;
}

// What the values beyond one end of the range may exceed it by in all, if the range is `span` wide.
double affordable_excess(const Points& points, double span) {
  const double step = span / 255;
  double rounded = 0;
  for (const auto& [value, count] : points) rounded += 2 * std::abs(value) > step ? count : 0;
  return rounded * step / (12 * 255);
}

Range automatic_range(const Distribution& seen, Freedom freedom) {
  Range range = balanced_range(seen.points).joined({});
  if (!range_fault(range).empty()) return seen.range;
  if (freedom == Freedom::kUnsigned && seen.range.low < 0) freedom = Freedom::kNone;
  if (grid_for(range, freedom).dtype == DType::kInt8) {
    // Both ends move together.
    Points sizes = seen.points;
    for (auto& point : sizes) point.value = std::abs(point.value);
    const double amax = limit_with_excess(sizes, 1, 2 * affordable_excess(sizes, 2 * range.amax()), 0);
    range = clipped(seen.range, amax);
  }
  // An activation's bound, such as the 6 of Relu6, is kept exactly.
  constexpr double kNearly = 0.99;
  return {range.low < kNearly * seen.range.low ? seen.range.low : range.low,
          range.high > kNearly * seen.range.high ? seen.range.high : range.high};
}

double choose_amax(const Distribution& seen, const Calibrator& calibrator, Freedom freedom) {
  switch (calibrator.kind) {
    case Calibrator::Kind::kMse:
      return least_error_amax(seen, freedom);
    case Calibrator::Kind::kEntropy:
      return entropy_amax(seen, freedom);
    case Calibrator::Kind::kPercentile:
      return percentile_amax(seen, calibrator.percentile);
    default:
      break;
  }
  return seen.range.amax();
}

}  // namespace

Calibrator parse_calibrator(const std::string& text) {
  if (text == "auto") return {Calibrator::Kind::kAuto};
  if (text == "minmax") return {Calibrator::Kind::kMinMax};
  if (text == "entropy") return {Calibrator::Kind::kEntropy};
  if (text == "mse") return {Calibrator::Kind::kMse};
  constexpr std::string_view kPrefix = "percentile:";
  if (!text.starts_with(kPrefix))
    refuse("there is no calibrator " + quote(text), "use auto, minmax, entropy, percentile:P or mse");
  double percentile = 0;
  const char* end = text.data() + text.size();
  const bool whole = std::from_chars(text.data() + kPrefix.size(), end, percentile).ptr == end;
  if (!whole || !(percentile > 1 && percentile <= 100)) {
    refuse(fmt::format("the calibrator {} needs a percentile above 1 and at most 100", quote(text)),
           "give it in percent, as in percentile:99.99");
  }
  return {Calibrator::Kind::kPercentile, percentile};
}

Histogram make_histogram(const Calibrator& calibrator, int channels) {
  if (calibrator.kind == Calibrator::Kind::kAuto) return {channels, 3, 16};
  return {1, kFineBits, 32};
}

Range balanced_range(const Points& points) {
  Range range{INFINITY, -INFINITY};
  double sum = 0, total = 0;
  for (const auto& [value, count] : points) {
    range = range.joined({value, value});
    sum += count * value;
    total += count;
  }
  for (int round = 0; round < 2; ++round) {
    const double excess = affordable_excess(points, range.high - range.low);
    range = {-limit_with_excess(points, -1, excess, -sum / total),
             limit_with_excess(points, 1, excess, sum / total)};
  }
  return range;
}

Range choose_range(const Distribution& seen, const Calibrator& calibrator, Freedom freedom) {
  const Range chosen = calibrator.kind == Calibrator::Kind::kAuto
                           ? automatic_range(seen, freedom)
                           : clipped(seen.range, choose_amax(seen, calibrator, freedom));
  return range_fault(chosen).empty() ? chosen : seen.range;
}

}  // namespace octavo
