// Pruned layers that between them reach every feature of the sparse kernel, at sizes with ragged tiles.
#pragma once

#include <string>
#include <vector>

#include "support/kernel_tester.h"

namespace octavo::testing {

struct SparseCase {
  std::string name;
  ProductSpec spec;
  int64_t typical_batch = 1024;      // Decides the candidates.
  void (*finish)(Layer&) = nullptr;  // Adds what a spec cannot say.
  std::vector<int64_t> batches = {1, 5};

  Layer make(const Backend& backend) const;
};

const std::vector<SparseCase>& sparse_cases();

}  // namespace octavo::testing
