// Which sparse tactics are worth the tuner's time.
#pragma once

#include "backends/cuda/sparse/tactic.h"

namespace octavo::cuda::sparse {

struct Shortlist {
  std::vector<Tactic> tactics;  // A few, the most promising first.
  bool beats_dense = false;     // By the estimate.
};
Shortlist promising_tactics(const Lowered& problem, int64_t rows, const Chip& chip);

}  // namespace octavo::cuda::sparse
