// Times a plan's possible fusions against the layers that they would replace, inside the running network.
#pragma once

#include "plan/fusion.h"

namespace octavo {

// Adds to `cache` the gain and the best tactic of each fusion that has none. `inputs` gives what to time on.
void time_fusions(Plan plan, std::span<const Fusion> fusions, const std::shared_ptr<Backend>& backend,
                  TimingCache& cache, const std::function<Batch()>& inputs,
                  std::optional<size_t> workspace_limit, const Observer& observer);

}  // namespace octavo
