#include "support/pruning.h"

#include <random>

namespace octavo::testing {

void prune(Product& product) {
  std::mt19937 random(2);
  const int64_t channels = product.group_channels(), depth = product.weights.size() / product.filters();
  unsigned kept = 0;
  for (int64_t i = 0; i < product.weights.size(); ++i) {
    const int64_t place = i % channels % 4;
    if (place == 0) kept = (1U << random() % 5) | (1U << random() % 5);
    if ((kept >> place & 1) != 0) continue;
    if (product.weights.dtype() == DType::kFloat32) {
      product.weights.values<float>()[i] *= 0.0f;  // Half of these zeros are negative.
    } else {
      product.weights.values<int8_t>()[i] =
          static_cast<int8_t>(product.weight_zero.empty() ? 0 : product.weight_zero[i / depth]);
    }
  }
  product.sparse = true;
}

}  // namespace octavo::testing
