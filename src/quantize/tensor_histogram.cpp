#include "quantize/tensor_histogram.h"

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

constexpr int kBins = 64;

// Of values that are spread evenly from `first` to `last`.
double share_below(double limit, double first, double last) {
  if (last <= first) return first < limit ? 1 : 0;
  return std::clamp((limit - first) / (last - first), 0.0, 1.0);
}

}  // namespace

std::optional<TensorHistogram> tensor_histogram(const Graph& graph, const Node& quantizer,
                                                std::span<const Histogram::Bin> bins) {
  const std::optional<Rounding> grid = rounding_of(graph, &quantizer);
  if (!grid || bins.empty()) return std::nullopt;
  TensorHistogram result{.tensor = graph.value(quantizer.input(0)).name,
                         .codes = graph.value(quantizer.output()).name,
                         .scale = grid->scale,
                         .zero_point = grid->zero_point,
                         .low = static_cast<float>(grid->lowest() - grid->zero_point) * grid->scale,
                         .high = static_cast<float>(grid->highest() - grid->zero_point) * grid->scale};
  for (const Histogram::Bin& bin : bins) {
    result.min = std::min({result.min, bin.inner, bin.outer});
    result.max = std::max({result.max, bin.inner, bin.outer});
  }
  const float width = result.high - result.low;
  const bool drawable = width > 0 && std::isfinite(3 * width) && std::isfinite(result.max - result.min);
  if (!drawable) return std::nullopt;
  result.from = std::clamp(result.min, result.low - width, result.low);
  result.to = std::clamp(result.max, result.high, result.high + width);

  const double step = (double{result.to} - result.from) / kBins, margin = grid->scale / 2;
  const auto place_of = [&](double value) {
    return static_cast<int>(std::clamp((value - result.from) / step, 0.0, kBins - 1.0));
  };
  std::vector<double> counts(kBins);
  double total = 0, clipped = 0;
  for (const Histogram::Bin& bin : bins) {
    const double first = std::min(bin.inner, bin.outer), last = std::max(bin.inner, bin.outer);
    double placed = 0;
    for (int place = place_of(first), end = place_of(last); place <= end; ++place) {
      const double below = place == end ? 1 : share_below(result.from + (place + 1) * step, first, last);
      counts[place] += bin.count * (below - placed);
      placed = below;
    }
    total += bin.count;
    clipped += bin.count * (share_below(result.low - margin, first, last) +
                            (1 - share_below(result.high + margin, first, last)));
  }
  result.clipped_share = static_cast<float>(clipped / total);
  for (const double count : counts) result.shares.push_back(static_cast<float>(count / total));
  return result;
}

}  // namespace octavo
