// Follows the samples through a graph, to learn whether they may be run apart.
#pragma once

#include "graph/graph.h"

namespace octavo {

// In both, `inputs` names those that have samples along axis 0, and is not empty.

// Why outputs could be wrong if data were cut into pieces or filled up; empty if they could not.
std::string why_inseparable(const Graph& graph, const std::set<std::string>& inputs);

// A graph with a fixed batch, remade for a batch of 1. Its inputs and outputs keep their names. Empty if a
// sample's values may depend on the others, or on its place among them.
std::optional<Graph> for_one_sample(const Graph& graph, const std::set<std::string>& inputs);
// The same, for a later form of a graph that for_one_sample() has remade.
Graph again_for_one_sample(const Graph& graph, const std::set<std::string>& inputs);

}  // namespace octavo
