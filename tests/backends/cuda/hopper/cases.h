// Layers that between them reach every feature of the tensor-core kernels, at sizes with ragged tiles.
#pragma once

#include "support/kernel_tester.h"

namespace octavo::testing {

struct ProductCase {
  std::string name;
  ProductSpec spec;
  // Decides the candidates: a large batch brings in teams and clusters, a small one narrow tiles.
  int64_t typical_batch = 64;
  void (*finish)(Layer&) = nullptr;  // Adds what a spec cannot say.
  std::vector<int64_t> batches = {1, 5};
  Fill fill = Fill::kRandom;

  Layer make(const Backend& backend) const;
};

const std::vector<ProductCase>& product_cases();

}  // namespace octavo::testing
