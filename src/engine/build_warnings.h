// Warnings for a build that succeeds, but does not give what its options led the user to expect.
#pragma once

#include "plan/plan.h"

namespace octavo {

// For an INT8 build.
void warn_if_all_float(const Plan& plan, const Observer& observer);

// For a --symmetric build, once its roundings are placed.
void warn_of_asymmetry(const Graph& graph, const Observer& observer);

}  // namespace octavo
