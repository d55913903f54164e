#include "quantize/aids.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "base/text.h"
#include "quantize/bounds.h"
#include "quantize/equalize.h"
#include "quantize/hopeless.h"

namespace octavo {

Aids::Aids(Graph& graph, const std::vector<Group>& groups, const Placement& placement,
           const Calibration& calibration, const GridRules& rules, const std::set<ValueId>& fixed,
           const Observer& observer)
    : graph_(graph),
      calibration_(calibration),
      observer_(observer),
      threads_(rules.threads),
      statistics_(summarize(graph, calibration.tensors, threads_)),
      importance_(estimate_importance(graph, placement.reads, calibration.tensors, statistics_)),
      families_(find_families(graph, groups, placement.reads, calibration.tensors, fixed)) {
  const Freedoms freedoms = freedoms_of(graph, placement.reads, calibration.tensors, rules);
  const Evidence evidence{calibration.tensors, statistics_, importance_, freedoms};
  std::vector<double> gains(families_.size());
  parallel_for(families_.size(), threads_,
               [&](size_t i) { gains[i] = choose_factors(graph, evidence, families_[i]); });
  for (size_t i = 0; i < families_.size(); ++i) {
    if (families_[i].factors.empty()) continue;
    detail(observer, fmt::format("rescaled the channels of {}, for about {:.1f} dB less error",
                                 quote(graph.value(families_[i].members[0].channels.value).name), gains[i]));
  }
  std::erase_if(families_, [](const Family& family) { return family.factors.empty(); });
  index_members();
}

void Aids::index_members() {
  members_.clear();
  for (const Family& family : families_)
    for (const Member& member : family.members) members_.try_emplace(member.channels.value, &family, &member);
}

ChannelFactors Aids::rescaling_of(ValueId id) const {
  const int channels = calibration_.tensors.at(id).histogram.channels();
  const auto found = members_.find(id);
  if (found == members_.end()) return ChannelFactors(channels);
  const auto [family, member] = found->second;
  return ChannelFactors(channels, family->factors_of(*member), family->shifts_of(*member));
}

std::vector<Histogram::Bin> Aids::rescaled_bins(ValueId id) const {
  const Observed& observed = calibration_.tensors.at(id);
  const auto [factors, shifts] = rescaling_of(id);
  const std::vector<float> highs = observed.peaks.high_tails().peaks, lows = observed.peaks.low_tails().peaks;
  std::vector<Histogram::Bin> bins = observed.histogram.bins();
  for (Histogram::Bin& bin : bins) {
    const int c = bin.channel;
    for (float* value : {&bin.inner, &bin.centre, &bin.outer})
      *value = (std::min(std::max(*value, -lows[c]), highs[c]) - shifts[c]) * factors[c];
  }
  return bins;
}

Distribution Aids::expected(ValueId id) const {
  const Observed& observed = calibration_.tensors.at(id);
  const auto [factors, shifts] = rescaling_of(id);
  ChannelWeights weights(factors.size(), 1);
  if (const auto found = importance_.of_rounding.find(id); found != importance_.of_rounding.end())
    for (size_t c = 0; c < factors.size(); ++c) weights[c] = found->second[c] / std::pow(factors[c], 2);
  // Importance is an estimate, so no channel counts for nothing.
  constexpr double kLeastWeight = 1e-3;
  const double top = std::ranges::max(weights);

  Distribution result;
  const auto channels =
      expected_values(observed, proved_bounds(graph_, id).joined(observed.histogram.range()));
  for (size_t c = 0; c < channels.size(); ++c) {
    for (const auto& [value, count] : channels[c]) {
      const float rescaled = (value - shifts[c]) * factors[c];
      result.points.push_back({rescaled, count * (weights[c] / top + kLeastWeight)});
      result.range = result.range.joined({rescaled, rescaled});
    }
  }
  return result;
}

std::optional<SeenInput> Aids::seen_input(NodeId product, const Grids& grids) const {
  const ValueId id = graph_.node(product).input(0);
  const auto sample = calibration_.rows.find(product);
  if (sample == calibration_.rows.end() || !statistics_.contains(id) || !grids.contains(id)) return {};
  auto [factors, shifts] = rescaling_of(id);
  SeenInput input{sample->second.get(), std::move(factors), std::move(shifts), grids.at(id)};
  for (const ChannelStatistics& channel : statistics_.at(id)) input.variances.push_back(channel.variance);
  return input;
}

void Aids::spare_hopeless(Placement& placement, const Grids& grids) {
  std::map<NodeId, double> estimates;
  std::vector<std::pair<NodeId, SeenInput>> jobs;
  for (const NodeId id : placement.int8_products) {
    std::optional<SeenInput> input = is_convolution(graph_.node(id)) ? std::nullopt : seen_input(id, grids);
    if (!input) continue;
    jobs.emplace_back(id, std::move(*input));
    estimates[id] = 0;
  }
  parallel_for(jobs.size(), threads_, [&](size_t i) {
    const auto& [id, input] = jobs[i];
    estimates.at(id) = estimate_sqnr(graph_, id, input, importance_.of_result.at(id));
  });
  for (const auto& [id, sqnr] : estimates)
    detail(observer_, fmt::format("INT8 leaves about {:.1f} dB in {}", sqnr, graph_.node(id).label()));

  const auto hopeless = choose_hopeless(graph_, estimates, placement.int8_products, calibration_.sizes);
  placement.why_float.insert(hopeless.begin(), hopeless.end());
  std::erase_if(placement.int8_products, [&](NodeId id) { return hopeless.contains(id); });
  std::erase_if(placement.reads, [&](const Read& read) { return hopeless.contains(read.reader); });
  std::unordered_set<ValueId> rounded;
  for (const Read& read : placement.reads) rounded.insert(read.value);
  std::erase_if(families_, [&](const Family& family) {
    return std::ranges::none_of(
        family.members, [&](const Member& member) { return rounded.contains(member.channels.value); });
  });
  index_members();
}

Rescalings Aids::equalize(std::vector<Read>& reads, Grids& grids) {
  Rescalings rescalings = equalize_channels(graph_, families_);
  std::unordered_map<ValueId, ValueId> replaced;
  for (const auto& [name, rescaling] : rescalings) {
    const ValueId added = graph_.find_value(name), old = graph_.find_value(rescaling.model_tensor);
    if (added == old) continue;
    replaced.emplace(old, added);
    if (grids.contains(old)) grids[added] = grids.at(old);
  }
  for (Read& read : reads)
    if (const auto found = replaced.find(read.value); found != replaced.end()) read.value = found->second;
  return rescalings;
}

}  // namespace octavo
