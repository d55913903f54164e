// Finds the runs of layers that a back end can do in one kernel, and fuses those that have been timed faster.
#pragma once

#include "plan/timing_cache.h"

namespace octavo {

struct Fusion {
  size_t first, last;  // The layers that it replaces, but for the views among them.
  Layer layer;         // A Chain, with its first tactic.
  // In a timing cache, where its value is what it saves; see record_gain(). Like runs share one.
  std::string key;
};

// In the order of their last layers. They overlap.
std::vector<Fusion> find_fusions(const Plan& plan, const Backend& backend);

// The milliseconds that a fusion saves. It is negative for a loss, and empty if it has not been timed.
std::optional<double> gain_of(const Fusion& fusion, const TimingCache& cache);
void record_gain(const Fusion& fusion, double ms, TimingCache& cache);

// Those that save the most together, and do not overlap. In order.
std::vector<const Fusion*> best_fusions(std::span<const Fusion> fusions, const TimingCache& cache);

// `chosen` are this plan's, in order, and do not overlap. Returns where each old layer went.
std::vector<size_t> fuse(Plan& plan, std::span<const Fusion* const> chosen);

// Fuses the best, and notes their gains in the plan.
void apply_fusions(Plan& plan, std::span<const Fusion> fusions, const TimingCache& cache);

}  // namespace octavo
