// The winning tactic of each problem that has been timed. Engines hold one, and so do --timing-cache files.
#pragma once

#include "plan/plan.h"

namespace octavo {

// By timing_key().
using TimingCache = std::map<std::string, std::string>;

// Covers all that decides which tactic wins: the device, the operation, types, sizes and strides. No names.
std::string timing_key(const Layer& layer, const Bindings& typical, const Backend& backend);

// Fuses chains, merges siblings and overlaps branches where the cache says to, and gives each layer its
// cached tactic, if the back end still lists it. Returns how many layers that have a choice found none.
int apply_cache(Plan& plan, const Backend& backend, const TimingCache& cache);

// The plan's own tactics.
TimingCache tactics_of(const Plan& plan, const Backend& backend);

}  // namespace octavo
