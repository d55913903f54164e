// Runs an If or a Loop. Its bodies run on the device, on the queue of the plan around them, and the host
// reads only the conditions and the trip count.
#pragma once

#include <limits>

#include "runtime/host_layer.h"

namespace octavo {

std::unique_ptr<HostLayer> make_steering(const Executable& executable, const Layer& layer, Queue& queue);

struct SteeringHooks {
  // Loops stop after so many turns, and what they give is then only plausible.
  int64_t most_turns = std::numeric_limits<int64_t>::max();
  // Called before each run of a body. `inputs` copies to the host what that is about to read.
  std::function<void(const Node& holder, size_t body, const std::function<Batch()>& inputs)> watch;
};

// While it lives, its hooks apply to what this thread runs.
class SteeringScope {
 public:
  explicit SteeringScope(SteeringHooks hooks);
  SteeringScope(const SteeringScope&) = delete;
  SteeringScope& operator=(const SteeringScope&) = delete;
  ~SteeringScope();

 private:
  SteeringHooks hooks_;
  const SteeringHooks* outer_;
};

}  // namespace octavo
