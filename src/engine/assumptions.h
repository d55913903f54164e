// A shape rule may assume something of free sizes, such as that the two which a node broadcasts are equal.
// The sizes below that node rest on it, even once a rewrite has removed the node. So an engine keeps those
// assumptions beside its graph, and shapes that break them are refused rather than misread.
#pragma once

#include "plan/plan.h"

namespace octavo {

// By body_prefix(), each with its node's label.
using Assumptions = std::map<std::string, std::vector<std::pair<std::string, Assumption>>>;

// A node's name is unique only in its own graph. `prefix` is that of the holder's, and empty for the model.
std::string body_prefix(const std::string& prefix, const Node& holder, size_t index);

// Leaves out those about found sizes, which only an invalid model breaks.
Assumptions assumptions_in(const Graph& graph);
// Those that no node of `graph` makes.
Assumptions lost_from(const Graph& graph, Assumptions assumptions);
void add_assumptions(Plan& plan, const Assumptions& assumptions);

}  // namespace octavo
