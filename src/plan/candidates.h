// Asks a back end for the kernels of a whole plan. Its cost models are a good part of a load's time.
#pragma once

#include "base/parallel.h"
#include "plan/plan.h"

namespace octavo {

// Empty for a layer that needs no kernel.
inline std::vector<Candidates> candidates_by_layer(const Plan& plan, const Backend& backend) {
  constexpr size_t kFewestForThreads = 32;
  std::vector<Candidates> all(plan.layers.size());
  parallel_for(all.size(), all.size() < kFewestForThreads ? 1 : backend.traits().host_threads, [&](size_t i) {
    if (needs_kernel(plan.layers[i])) all[i] = backend.candidates(plan.layers[i], plan.typical);
  });
  return all;
}

}  // namespace octavo
