#include "plan/sparsity.h"

#include <algorithm>

namespace octavo {
namespace {

constexpr int kGroup = 4, kKept = 2;

// Groups start afresh at each tap, and the last is short if the channels are no multiple of four. An INT8
// weight is zero if it equals its filter's zero point.
template <class T>
bool has_pattern(const Product& product) {
  const T* weights = product.weights.values<T>().data();
  const int channels = product.group_channels();
  const int64_t taps = product.weights.shape()[1] * product.weights.shape()[2];
  for (int64_t row = 0; row < product.filters() * taps; ++row, weights += channels) {
    const T zero = static_cast<T>(product.weight_zero.empty() ? 0 : product.weight_zero[row / taps]);
    for (int first = 0; first < channels; first += kGroup) {
      const int size = std::min(kGroup, channels - first);
      if (size - std::count(weights + first, weights + first + size, zero) > kKept) return false;
    }
  }
  return true;
}

// With one or two channels, any weights would pass.
bool has_a_whole_group(const Product& product) { return product.group_channels() >= kGroup; }

std::string why_dense(const Layer& layer, const Layer& kernel, const Backend& backend,
                      const Bindings& typical) {
  const Candidates candidates = backend.candidates(layer, typical);
  if (std::ranges::none_of(candidates.tactics,
                           [&](const std::string& tactic) { return backend.is_sparse(tactic); }))
    return candidates.why_dense.empty() ? backend.traits().name + " has no sparse kernels"
                                        : candidates.why_dense;
  return &layer == &kernel ? "a dense kernel was timed, or else estimated, to be faster"
                           : "a dense kernel that fuses it with its neighbours was faster";
}

}  // namespace

void mark_sparse_products(Plan& plan) {
  for (Layer& layer : plan.layers) {
    auto* product = std::get_if<Product>(&layer.main);
    if (product == nullptr || !has_a_whole_group(*product)) continue;
    product->sparse = product->weights.dtype() == DType::kInt8 ? has_pattern<int8_t>(*product)
                                                               : has_pattern<float>(*product);
  }
}

Sparsity sparsity_of(const Layer& layer, const Layer& kernel, const Backend& backend,
                     const Bindings& typical) {
  const Product& product = *layer.as<Product>();
  if (!product.sparse) {
    return {.why = has_a_whole_group(product)
                       ? "its weights have more than two non-zeros among four successive input channels"
                       : "its filters read fewer than four channels"};
  }
  if (backend.is_sparse(kernel.tactic))
    return {.eligible = true,
            .chosen = true,
            .why = "a sparse kernel was timed, or else estimated, to be the fastest"};
  return {.eligible = true, .why = why_dense(layer, kernel, backend, typical)};
}

}  // namespace octavo
