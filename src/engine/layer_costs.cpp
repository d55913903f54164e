#include "engine/layer_costs.h"

#include <algorithm>
#include <numeric>

#include "base/arrays.h"
#include "base/text.h"
#include "engine/stopwatch.h"

namespace octavo {
namespace {

using NodeLists = std::vector<std::vector<std::string>>;

// A stored element counts as this many multiply-adds, so that a layer without any has a cost too.
constexpr double kMultiplyAddsPerElement = 4;
// Shares of the whole time in float that are spread over the layers: by their work, and alike.
constexpr double kShareByWork = 0.4, kShareAlike = 0.02;

double total(const std::vector<double>& values) { return std::reduce(values.begin(), values.end()); }

// A planned layer may do the work of several, as a merged projection does. They share its amount evenly.
std::vector<double> shared_out(const Plan& plan, const std::vector<double>& amounts,
                               const NodeLists& layers) {
  std::multimap<std::string, size_t> by_node;
  for (size_t i = 0; i < layers.size(); ++i)
    for (const std::string& node : layers[i]) by_node.emplace(node, i);
  std::vector<double> shares(layers.size());
  for (size_t planned = 0; planned < plan.layers.size(); ++planned) {
    std::set<size_t> owners;
    for (const std::string& node : plan.layers[planned].nodes)
      for (auto [entry, end] = by_node.equal_range(node); entry != end; ++entry) owners.insert(entry->second);
    for (const size_t owner : owners) shares[owner] += amounts[planned] / static_cast<double>(owners.size());
  }
  return shares;
}

std::vector<double> timed(const Graph& graph, const NodeLists& layers, const Batch& sample,
                          const Target& target) {
  const auto executable = make_untuned(graph, target.device, target.options);
  return shared_out(*executable->plan, Stopwatch(executable, sample).layer_laps(), layers);
}

std::vector<double> estimated(const Graph& graph, const NodeLists& layers, const Target& target) {
  const Plan plan = make_plan(graph, *target.device, target.options);
  std::vector<double> work;
  for (const Layer& layer : plan.layers) {
    const int64_t stored =
        needs_kernel(layer) ? element_count(evaluate(layer.outputs[0].shape, plan.typical)) : 0;
    work.push_back(static_cast<double>(multiply_adds(layer, plan.typical)) +
                   kMultiplyAddsPerElement * static_cast<double>(stored));
  }
  return shared_out(plan, work, layers);
}

}  // namespace

LayerCosts measure_costs(const NodeLists& layers, const Graph& int8, const Graph& floats, const Batch& sample,
                         const Target& target, const Observer& observer) {
  LayerCosts costs{.timed = target.device->traits().runnable};
  if (!costs.timed)
    warn(observer, fmt::format("this machine has no {}, so the search estimates each layer's time from its "
                               "multiply-adds, and judges on the CPU, without FP16's own error",
                               target.device->traits().name));
  const std::vector<double> work = estimated(floats, layers, target);
  const std::vector<double> in_float = costs.timed ? timed(floats, layers, sample, target) : work;
  const std::vector<double> in_int8 =
      costs.timed ? timed(int8, layers, sample, target) : std::vector<double>(layers.size());
  const double all_work = std::max(total(work), 1.0), all_time = total(in_float);
  for (size_t i = 0; i < layers.size(); ++i) {
    costs.added.push_back(in_float[i] - in_int8[i]);
    costs.weighed.push_back(
        std::max(costs.added[i], 0.0) +
        all_time * (kShareByWork * work[i] / all_work + kShareAlike / static_cast<double>(layers.size())) +
        1e-9);
  }
  return costs;
}

}  // namespace octavo
