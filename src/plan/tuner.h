// Chooses tactics by timing them inside the running chain, where a layer meets the cache contents and the
// data that it will meet in use. Layers that pose the same problem share one choice.
#pragma once

#include "plan/timing_cache.h"

namespace octavo {

// A tactic for each of the plan's layers; empty where none is needed.
using Tactics = std::vector<std::string>;

// Runs the plan at its typical shape.
class Bench {
 public:
  virtual ~Bench() = default;
  virtual std::vector<double> layer_times(const Tactics& tactics) = 0;
  virtual double total_time(const Tactics& tactics) = 0;
  virtual size_t workspace_bytes(size_t layer, const std::string& tactic) = 0;
};

// Times what `cache` does not settle, and adds the winners to it. Refuses a layer that has no tactic within
// the workspace limit.
void tune(Plan& plan, Backend& backend, Bench& bench, TimingCache& cache,
          std::optional<size_t> workspace_limit, const Observer& observer);

}  // namespace octavo
