// The layers of an engine's plan, as parts of the graph that it was planned from.
#pragma once

#include "octavo/compare.h"
#include "plan/plan.h"
#include "quantize/sensitivity.h"

namespace octavo {

struct ComparedLayer {
  LayerComparison report;
  std::vector<ValueId> results;  // The float tensors that it gives to others, before any rounding.
  std::vector<size_t> parts;     // Of Sensitivity::layers(). The planner may have merged several.
  int64_t multiply_adds = 0;
};

// In the order in which they run, and a chain's links one by one. Those that only move or convert data are
// left out.
std::vector<ComparedLayer> compared_layers(const Plan& plan, const Sensitivity& sensitivity);

// The nodes whose work the layer does, in order, without Q and DQ.
std::vector<NodeId> nodes_of(const Graph& graph, const Layer& layer);
std::vector<ValueId> results_of(const Graph& graph, const Layer& layer);

// Adds a rule that matches the user's node that this one came from, unless it is there already. Returns false
// for a node that Octavo added.
bool add_rule(std::vector<PrecisionRule>& rules, const Node& node, Precision precision);

}  // namespace octavo
