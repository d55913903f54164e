// Indices that were out of bounds. A kernel cannot throw, so it leaves a report, which becomes an error here.
#pragma once

#include "plan/plan.h"

namespace octavo {

// One for each runner. The plan outlives it.
class Faults {
 public:
  Faults(const Plan& plan, Backend& backend);

  // Null for a layer that is neither a Lookup nor a node with a kernel.
  Fault* slot(size_t layer) const;
  // These two need an idle queue. raise() refuses the first report, if there is one, and forgets them all.
  void raise(const Bindings& bindings) const;
  void forget() const;

 private:
  const Plan& plan_;
  std::vector<size_t> layers_;
  std::shared_ptr<Fault> slots_;
};

// For each input, the size of the smallest table that reads it as its indices. Empty if none does.
std::vector<std::optional<int64_t>> index_bounds(const Plan& plan, const Bindings& bindings);

}  // namespace octavo
