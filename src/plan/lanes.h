// Lets independent branches run side by side. The layers of one lane run in their order, and wait for another
// lane only where they need to.
#pragma once

#include "plan/timing_cache.h"

namespace octavo {

constexpr int kMostLanes = 4;

// For each lane, the last of its layers that has surely ended, or kNone.
using Progress = std::array<int, kMostLanes>;

// Sets each layer's lane. Returns whether any left lane 0.
bool assign_lanes(Plan& plan, int lanes);

// What has ended when each layer starts. Empty if all are in one lane.
std::vector<Progress> progress_before(const Plan& plan);

// For each layer, the last one that may still start before it has ended: itself, in a plan with one lane.
std::vector<int> last_concurrent(const Plan& plan);

// In a timing cache, where its value is kOverlapped if the plan was faster in lanes.
std::string lanes_key(const Plan& plan, const Backend& backend);
constexpr std::string_view kOverlapped = "overlapped", kInTurn = "in turn";

// Assigns lanes if `cache` says to, and notes that in the plan. Its tactics are final.
void apply_lanes(Plan& plan, const Backend& backend, const TimingCache& cache);

}  // namespace octavo
