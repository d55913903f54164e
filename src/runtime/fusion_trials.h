// Times a plan's possible fusions against the layers that they would replace, inside the running network.
#pragma once

#include "plan/fusion.h"

namespace octavo {

// Drops those whose every kernel needs more scratch memory. A timing cache cannot say that, since builds with
// other limits share it.
void drop_fusions_beyond(size_t workspace_limit, std::vector<Fusion>& fusions, const Bindings& typical,
                         Backend& backend);

// Adds to `cache` the gain and the best tactic of each fusion that has none. `inputs` gives what to time on.
void time_fusions(Plan plan, std::span<const Fusion> fusions, const std::shared_ptr<Backend>& backend,
                  TimingCache& cache, const std::function<Batch()>& inputs,
                  std::optional<size_t> workspace_limit, const Observer& observer);

}  // namespace octavo
