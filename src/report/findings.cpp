#include "report/findings.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/text.h"
#include "quantize/sqnr.h"
#include "report/comparison_text.h"
#include "report/words.h"

namespace octavo {
namespace {

using LayerIndices = std::vector<size_t>;
using Found = std::optional<Finding>;

std::string rough_percent(double share) {
  if (share < 0.001) return "Under 0.1%";
  return share < 0.095 || (share > 0.995 && share < 1) ? percent(share) : fmt::format("{:.0f}%", share * 100);
}

// Reasons that differ only in the names that they quote are the same reason.
std::string without_names(std::string_view why) {
  const size_t first = why.find(" '");
  if (first == std::string_view::npos) return std::string(why);
  return fmt::format("{}{}", why.substr(0, first), why.substr(why.rfind('\'')));
}

// What the layers cost: their time, or without one their multiply-adds.
class Costs {
 public:
  explicit Costs(const Report& report) : layers_(report.engine.layers), timed_(report.timings.has_value()) {
    for (size_t i = 0; i < layers_.size(); ++i)
      total_ += costs_.emplace_back(timed_ ? report.timings->layers->at(i).ms
                                           : static_cast<double>(layers_[i].multiply_adds));
  }

  // The costliest first.
  LayerIndices where(const std::function<bool(size_t)>& wanted) const {
    LayerIndices chosen;
    for (size_t i = 0; i < layers_.size(); ++i)
      if (layers_[i].kind != "view" && wanted(i)) chosen.push_back(i);
    std::ranges::stable_sort(chosen, std::greater(), [&](size_t i) { return costs_[i]; });
    return chosen;
  }

  LayerIndices of_kind(std::string_view kind) const {
    return where([&](size_t i) { return layers_[i].kind == kind; });
  }

  double share(const LayerIndices& chosen) const {
    double sum = 0;
    for (const size_t i : chosen) sum += costs_[i];
    if (total_ == 0) return 0;
    return sum > total_ * (1 - 1e-9) ? 1 : sum / total_;  // The two were added up in different orders.
  }

  std::string headline(const LayerIndices& chosen, std::string_view noun) const {
    return fmt::format("{} of the {} in {}", rough_percent(share(chosen)),
                       timed_ ? "time is" : "multiply-adds are", counted(chosen.size(), noun));
  }

  // The layers of one kind and reason that cost the most together.
  LayerIndices main_cause(const LayerIndices& chosen) const {
    std::map<std::string, LayerIndices> causes;
    for (const size_t i : chosen) causes[layers_[i].kind + without_names(layers_[i].why)].push_back(i);
    return std::ranges::max_element(causes, {}, [&](const auto& cause) { return share(cause.second); })
        ->second;
  }

 private:
  const std::vector<LayerInfo>& layers_;
  bool timed_;
  std::vector<double> costs_;
  double total_ = 0;
};

Found float_layers(const Report& report, const Costs& costs) {
  const std::vector<LayerInfo>& all = report.engine.layers;
  if (report.engine.precision != Precision::kInt8)
    return Finding{
        .topic = "float",
        .problem = false,
        .weight = 0.1,
        .headline = "Nothing is quantized",
        .explanation = fmt::format("The engine was built for {}. Build it with --calib to get INT8.",
                                   name_of(report.engine.precision))};
  LayerIndices layers = costs.where([&](size_t i) {
    return all[i].precision != Precision::kInt8 && all[i].kind != "reformat" && all[i].kind != "host" &&
           (report.timings || all[i].multiply_adds > 0);
  });
  if (layers.empty() && report.engine.int8_mac_share < 1) return std::nullopt;
  if (layers.empty())
    return Finding{.topic = "float",
                   .problem = false,
                   .headline = "All multiply-adds are INT8",
                   .explanation = "No product is left in float."};
  const LayerIndices main = costs.main_cause(layers);
  std::ranges::stable_partition(layers, [&](size_t i) { return std::ranges::count(main, i) > 0; });
  const LayerInfo& first = all[main[0]];
  const std::string which =
      main.size() == layers.size()
          ? ""
          : fmt::format("Most of all in {} ({}). ", counted(main.size(), first.kind + " layer"),
                        percent(costs.share(main)));
  return Finding{.topic = "float",
                 .problem = costs.share(layers) >= 0.1,
                 .weight = costs.share(layers),
                 .headline = costs.headline(layers, "float layer"),
                 .explanation = fmt::format("{}{} is float because {}.", which,
                                            main.size() > 1 ? "Each" : "It", first.why),
                 .layers = layers};
}

Found reformats(const Report& report, const Costs& costs) {
  const LayerIndices layers = costs.of_kind("reformat");
  if (layers.empty() || (report.timings && costs.share(layers) < 0.01)) return std::nullopt;
  const auto at_edge = [&](const Edge& edge) {
    return (edge.from == Edge::kCaller && std::ranges::count(layers, edge.to) > 0) ||
           (edge.to == Edge::kCaller && std::ranges::count(layers, edge.from) > 0);
  };
  return Finding{.topic = "reformats",
                 .problem = costs.share(layers) >= 0.05,
                 .weight = costs.share(layers),
                 .headline = report.timings ? costs.headline(layers, "reformat")
                                            : "The plan has " + counted(layers.size(), "reformat"),
                 .explanation = fmt::format("A reformat only converts a type or a layout. {}",
                                            std::ranges::any_of(report.edges, at_edge)
                                                ? "--io-format can remove one at an input or an output."
                                                : "Here they lie between layers that no one format suits."),
                 .layers = layers};
}

Found host_layers(const Report& report, const Costs& costs) {
  const LayerIndices layers = costs.of_kind("host");
  if (layers.empty()) return std::nullopt;
  return Finding{.topic = "host",
                 .weight = report.timings ? 0.05 + costs.share(layers) : 0.5,
                 .headline = report.timings ? costs.headline(layers, "layer") + " with no kernel"
                                            : "There is no kernel for " + counted(layers.size(), "layer"),
                 .explanation = fmt::format("Reference code is slow. Of the first, {}.",
                                            report.engine.layers[layers[0]].why),
                 .layers = layers};
}

Found slow_layers(const Report& report, const Costs& costs) {
  constexpr size_t kFew = 3;
  LayerIndices layers = costs.where([](size_t) { return true; });
  if (layers.size() <= kFew || costs.share(layers) == 0) return std::nullopt;
  const double even_share = static_cast<double>(kFew) / static_cast<double>(layers.size());
  layers.resize(kFew);
  Finding finding{.topic = "slow",
                  .problem = false,
                  .weight = (costs.share(layers) - even_share) / 2,
                  .headline = costs.headline(layers, "layer"),
                  .explanation = "These have the most arithmetic.",
                  .layers = layers};
  if (!report.timings) return finding;
  double ms = 0, least_ms = 0;
  for (const size_t i : layers) {
    ms += report.timings->layers->at(i).ms;
    least_ms += report.timings->layers->at(i).roofline_ms;
  }
  finding.explanation =
      "These are the slowest. " +
      (least_ms > 0.9 * ms
           ? "They reach the roofline, so only less work would help."
           : fmt::format("They run at {:.0f}% of the speed that the roofline allows.", 100 * least_ms / ms));
  return finding;
}

Found memory_bound_layers(const Report& report, const Costs& costs) {
  if (!report.timings) return std::nullopt;
  const LayerIndices layers =
      costs.where([&](size_t i) { return !report.timings->layers->at(i).compute_bound; });
  if (costs.share(layers) < 0.3) return std::nullopt;
  return Finding{.topic = "memory",
                 .problem = false,
                 .weight = costs.share(layers) / 8,
                 .headline = costs.headline(layers, "memory-bound layer"),
                 .explanation = "Their bytes set their roofline, so faster arithmetic would not help them.",
                 .layers = layers};
}

// The first of the comparison's layers, which are the most harmful, as the plan numbers them.
LayerIndices most_harmful(const Report& report, int count) {
  LayerIndices layers;
  for (int rank = 0; rank < count; ++rank) {
    const auto found = std::ranges::find(report.compared, rank);
    if (found != report.compared.end() && report.comparison->layers[rank].blame)
      layers.push_back(found - report.compared.begin());
  }
  return layers;
}

std::string harm_text(const LayerComparison& layer) {
  const Blame& blame = *layer.blame;
  const char* cause = blame.part == Blame::Part::kWeights       ? "rounding its weights"
                      : blame.cause == Blame::Cause::kClipping  ? "clipping its input"
                      : blame.cause == Blame::Cause::kWideRange ? "too wide a range for its input"
                                                                : "rounding its input";
  return fmt::format("The most harmful layer gives {:.1f} dB alone, mostly from {}. ", layer.alone_db, cause);
}

Found output_error(const Report& report, const Costs&) {
  std::map<std::string, double> outputs;
  if (report.comparison) {
    for (const OutputComparison& output : report.comparison->outputs) outputs[output.name] = output.sqnr_db;
  } else if (report.engine.accuracy) {
    outputs = report.engine.accuracy->sqnr_db;
  }
  if (outputs.empty()) return std::nullopt;
  const auto& [name, db] =
      *std::ranges::min_element(outputs, {}, [](const auto& entry) { return entry.second; });
  Finding finding{.topic = "error", .problem = db < CompareOptions{}.target_db};
  finding.headline = db >= kExactDb ? "The outputs equal those of FP32"
                     : db <= -kExactDb
                         ? fmt::format("'{}' is not finite", shortened(name))
                         : fmt::format("'{}' has {:.1f} dB of signal to noise", shortened(name), db);
  if (outputs.size() > 1 && db < kExactDb) finding.explanation = "That is the worst output. ";
  if (report.comparison) {
    const std::vector<LayerComparison>& layers = report.comparison->layers;
    finding.layers = most_harmful(report, 3);
    finding.flags = advice_flags(report.comparison->advice);
    finding.problem = finding.problem || !finding.flags.empty();
    if (!layers.empty() && layers[0].blame && layers[0].alone_db < kExactDb)
      finding.explanation += harm_text(layers[0]);
    finding.explanation += report.comparison->advice.text;
    std::ranges::replace(finding.explanation, '\n', ' ');
  } else {
    finding.explanation +=
        "This was measured against FP32 on calibration samples. octavo compare finds the layers that cause "
        "it.";
  }
  finding.weight = finding.problem ? 2 : report.comparison ? 0.3 : 0.02;
  return finding;
}

Found timing_only(const Report& report, const Costs&) {
  if (report.engine.timing_only.empty()) return std::nullopt;
  return Finding{.topic = "timing_only",
                 .weight = 4,
                 .headline = "This engine serves for timing only",
                 .explanation = fmt::format("Its outputs mean nothing: {}.", report.engine.timing_only)};
}

Found overflow(const Report& report, const Costs& costs) {
  if (!report.comparison || report.comparison->overflows.empty()) return std::nullopt;
  const std::vector<Overflow>& all = report.comparison->overflows;
  return Finding{
      .topic = "overflow",
      .weight = 3,
      .headline = "FP16 overflows in " + counted(all.size(), "tensor"),
      .explanation =
          fmt::format("The first is '{}', which reaches {:.6g}.", shortened(all[0].tensor), all[0].peak),
      .layers = costs.where([&](size_t i) { return report.engine.layers[i].name == all[0].layer; })};
}

LayerIndices readers_of(const TensorHistogram& histogram, const Report& report, const Costs& costs) {
  return costs.where([&](size_t i) {
    return std::ranges::count(report.engine.layers[i].inputs, histogram.codes, &TensorInfo::name) > 0;
  });
}

Found clipping(const Report& report, const Costs& costs) {
  constexpr float kMuch = 0.01F;
  const size_t count = std::ranges::count_if(
      report.histograms, [](const TensorHistogram& histogram) { return histogram.clipped_share >= kMuch; });
  if (count == 0) return std::nullopt;
  const TensorHistogram& worst =
      *std::ranges::max_element(report.histograms, {}, &TensorHistogram::clipped_share);
  return Finding{.topic = "clipping",
                 .weight = 0.1 + worst.clipped_share,
                 .headline = "Over 1% of the values are clipped in " + counted(count, "tensor"),
                 .explanation = fmt::format("Of '{}', {} lie outside the range. A wider one costs no speed.",
                                            shortened(worst.tensor), percent(worst.clipped_share)),
                 .layers = readers_of(worst, report, costs)};
}

Found wide_ranges(const Report& report, const Costs& costs) {
  constexpr float kFewCodes = 32;
  const auto codes_used = [](const TensorHistogram& histogram) {
    return (histogram.max - histogram.min) / histogram.scale + 1;
  };
  const size_t count = std::ranges::count_if(
      report.histograms, [&](const TensorHistogram& histogram) { return codes_used(histogram) < kFewCodes; });
  if (count == 0) return std::nullopt;
  const TensorHistogram& worst = *std::ranges::min_element(report.histograms, {}, codes_used);
  return Finding{
      .topic = "range",
      .weight = 0.1,
      .headline = "The range is far too wide for " + counted(count, "tensor"),
      .explanation = fmt::format("'{}' uses {:.0f} of its 256 codes. A narrower range costs no speed.",
                                 shortened(worst.tensor), codes_used(worst)),
      .layers = readers_of(worst, report, costs)};
}

}  // namespace

std::vector<Finding> findings_of(const Report& report) {
  constexpr size_t kMost = 4;
  const Costs costs(report);
  std::vector<Finding> findings;
  for (const auto find : {timing_only, overflow, output_error, host_layers, float_layers, reformats, clipping,
                          wide_ranges, slow_layers, memory_bound_layers})
    if (Found found = find(report, costs)) findings.push_back(std::move(*found));
  std::ranges::stable_sort(findings, std::greater(), &Finding::weight);
  findings.resize(std::min(findings.size(), kMost));
  return findings;
}

}  // namespace octavo
