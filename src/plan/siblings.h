// Products that read one input through one window can run as a single wider product, which reads it once.
// Their results become neighbouring channels of one tensor, so their readers only see a larger pitch. Whether
// that is faster is the tuner's question; the bits are the same. Attention's queries, keys and values merge
// untimed.
#pragma once

#include "plan/timing_cache.h"

namespace octavo {

struct Siblings {
  std::vector<size_t> layers;  // In the order of their channels.
  std::string key;             // In a timing cache, where its value is one of these two:
  static constexpr std::string_view kMerged = "merged", kApart = "apart";
};

// Merges the matrix products that attention reads.
void merge_projections(Plan& plan, const Backend& backend);

// No two sets share a layer or a storage.
std::vector<Siblings> find_siblings(const Plan& plan, const Backend& backend);

// Adds to `cache` a decision for each set that has none. `time_layers` tunes a plan and times its layers.
void decide_siblings(const Plan& plan, std::span<const Siblings> sets, const Backend& backend,
                     TimingCache& cache, const std::function<std::vector<double>(Plan&)>& time_layers,
                     const Observer& observer);

// Merges the sets that `cache` says to, and notes in the plan what it says. Every layer is left with its
// first tactic. Returns where each old layer went.
std::vector<size_t> merge_siblings(Plan& plan, std::span<const Siblings> sets, const TimingCache& cache,
                                   const Backend& backend);

}  // namespace octavo
