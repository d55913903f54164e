#include "quantize/zero_inputs.h"

#include <algorithm>

#include "base/text.h"

namespace octavo {

std::set<ValueId> possible_zeros(const Graph& graph) {
  std::set<ValueId> ids(graph.inputs().begin(), graph.inputs().end());
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    // It takes a second input to hide the zeros among real values.
    if (node.is("Concat") && graph.inputs().size() > 1) ids.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(ids, [&](ValueId id) {
    const Value& value = graph.value(id);
    return value.dtype != DType::kFloat32 || value.constant || value.readers.empty() ||
           std::ranges::count(value.shape, Dim(0)) > 0;
  });
  return ids;
}

ZeroInputs find_zero_inputs(const Graph& graph, const Observations& observations, const Observer& observer) {
  const auto all_zeros = [&](ValueId id) {
    const auto seen = observations.find(id);
    if (seen == observations.end()) return false;
    const Range range = seen->second.histogram.range();
    return range.low == 0 && range.high == 0;
  };
  ZeroInputs found;
  for (const ValueId id : graph.inputs()) {
    if (!all_zeros(id)) continue;
    found.downstream.insert(id);
    warn(observer, fmt::format("the input {} is all zeros in calibration, so the ranges of what follows from "
                               "it may be too narrow; calibrate with typical values",
                               quote(graph.value(id).name)));
  }
  const auto follows = [&](ValueId id) { return found.downstream.contains(id); };
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (node.is("Shape") || node.is("Size") || std::ranges::none_of(node.inputs, follows)) continue;
    found.downstream.insert(node.outputs.begin(), node.outputs.end());
    if (!keeps_grid(graph, node)) continue;
    for (const ValueId input : copied_inputs(node)) {
      const auto held = found.holders.find(input);
      if (held == found.holders.end() && !(follows(input) && all_zeros(input))) continue;
      const ValueId part = held == found.holders.end() ? input : held->second;
      for (const ValueId output : node.outputs) found.holders.emplace(output, part);
    }
  }
  return found;
}

}  // namespace octavo
