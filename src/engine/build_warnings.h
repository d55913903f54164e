// Warnings for a build that succeeds, but does not give what its options led the user to expect.
#pragma once

#include "engine/trials.h"

namespace octavo {

// For an INT8 build.
void warn_if_all_float(const Plan& plan, const Observer& observer);

// For a --symmetric build, once its roundings are placed.
void warn_of_asymmetry(const Graph& graph, const Observer& observer);

void warn_if_inaccurate(const Accuracy& accuracy, const Observer& observer);

// Races the tuned INT8 `engine` against the float `model`, whose kernels are only first guesses.
void warn_if_slower_than_float(const std::shared_ptr<const Executable>& engine, const Graph& model,
                               const Batch& sample, const Target& target, const Observer& observer);

}  // namespace octavo
