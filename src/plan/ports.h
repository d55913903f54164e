// The caller's side of a plan. An I/O format becomes ordinary nodes at the graph's edge, which then cancel
// against the model's own, or turn into views.
#pragma once

#include "plan/plan.h"

namespace octavo {

// Fills plan.inputs, plan.outputs and plan.typical. Returns the value that stands for each input port;
// graph.outputs() stand for the output ports.
std::vector<ValueId> attach_ports(Graph& graph, const PlanOptions& options, Plan& plan);

}  // namespace octavo
