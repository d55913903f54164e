// From a product's raw sums to its results. Kernels multiply the codes as they are, with padding filled by
// the input's zero point zx. Over `depth` terms,
//   sum((x - zx) * (w - zw)) = sum(x * w) - zx * (sum(w) - zw * depth) - zw * sum(x).
#pragma once

#include "backends/cuda/direct/epilogue.cuh"

namespace octavo::cuda {

template <class Config>
using Sum = typename Types<float, int>::template At<kIs8Bit<typename Config::Input>>;

// Only after wait_for_previous_kernel(): the previous kernel may have computed it.
template <class Config>
OCTAVO_INLINE int input_zero_point(const Filters& filters) {
  if constexpr (Config::kInputZero != 0) {
    const auto* given = static_cast<const typename Config::Input*>(filters.zero_point_input);
    return given != nullptr ? *given : filters.zero_point;
  }
  return 0;
}

// The constants of n adjacent filters.
template <class Config, int n>
struct FilterTerms {
  static constexpr bool kCodes = kIs8Bit<typename Config::Input>;
  Vector<float, n> scale{}, bias{};
  Vector<int, n> weight_sum{}, weight_zero{};

  OCTAVO_INLINE FilterTerms(const Filters& filters, int first) {
    bias = load_vector<n>(filters.bias + first);
    if (kCodes) scale = load_vector<n>(filters.scale + first);
    if (Config::kInputZero) weight_sum = load_vector<n>(filters.weight_sum + first);
    if (Config::kWeightZero) weight_zero = load_vector<n>(filters.weight_zero + first);
  }

  // The part of filter i's sum that does not depend on the pixel.
  OCTAVO_INLINE int offset(int i, int zero_point, int depth) const {
    return zero_point * (weight_zero.words[i] * depth - weight_sum.words[i]);
  }

  // `sums` include offset(), and `input_sums` are sum(x).
  template <class Steps>
  OCTAVO_INLINE void finish_sums(const Epilogue& epilogue, int pixel, int first, const Sum<Config>* sums,
                                 const int* input_sums) const {
    Vector<int, n> exact;
    float y[n];
#pragma unroll
    for (int i = 0; i < n; ++i) {
      if constexpr (kCodes) {
        exact.words[i] = sums[i] - weight_zero.words[i] * input_sums[i];
        y[i] = rescale(exact.words[i], element(scale, i), element(bias, i));
      } else {
        y[i] = sums[i] + element(bias, i);
      }
    }
    if constexpr (kSame<typename Steps::Stores::template At<0>, s32>) {
      store_bits<Steps>(epilogue, pixel, first, exact);
    } else {
      finish<Config, Steps>(epilogue, pixel, first, y);
    }
  }
};

}  // namespace octavo::cuda
