// Tunes a plan on the device that will run it.
#pragma once

#include "plan/timing_cache.h"

namespace octavo {

// Sets each layer's tactic: from `cache` if it is there, else by timing, which adds it to the cache.
// `sample` is real input, whose samples are repeated or cut to the typical shape, since the speed of some
// kernels depends on the data. Where it is empty or does not fit, random values stand in.
void tune_plan(Plan& plan, const std::shared_ptr<Backend>& backend, TimingCache& cache, const Batch& sample,
               const PlanOptions& options, const Observer& observer = {});

}  // namespace octavo
