// From the user's patterns to notes on the nodes.
#pragma once

#include "octavo/build.h"
#include "onnx/reader.h"
#include "plan/plan.h"

namespace octavo {

// The soft rules that no note enforces, by the name of the user's node.
using Wishes = std::map<std::string, Precision>;

// `model` is as it was read, so that every name is still there. Refuses a pattern that matches nothing.
Wishes apply_constraints(Model& model, const BuildOptions& options);

// Takes off the constraints on results that the engine must give out as 8-bit codes, with a warning.
void release_coded_outputs(Graph& graph, const BuildOptions& options);

void warn_of_unmet_wishes(const Plan& plan, const Wishes& wishes, const Observer& observer);

}  // namespace octavo
