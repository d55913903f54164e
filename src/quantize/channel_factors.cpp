#include "quantize/channel_factors.h"

#include <utility>

namespace octavo {

ChannelFactors::ChannelFactors(int64_t channels, std::vector<float> given_factors,
                               std::vector<float> given_shifts)
    : factors(std::move(given_factors)), shifts(std::move(given_shifts)) {
  factors.resize(channels, 1);
  shifts.resize(channels, 0);
}

Tensor rescaled_filters(const Filters& filters, const Tensor& weights, const ChannelFactors& inputs,
                        const ChannelFactors& outputs) {
  Tensor result = weights.clone();
  float* values = result.values<float>().data();
  filters.for_each_window([&](int64_t output, int64_t input, int64_t first) {
    const float factor = outputs.factors[output] / inputs.factors[input];
    for (int64_t i = first; i < first + filters.taps; ++i) values[i] *= factor;
  });
  return result;
}

void add_shifted_sums(const Filters& filters, const Tensor& weights, const std::vector<float>& shifts,
                      std::vector<double>& sums) {
  const float* values = weights.values<float>().data();
  filters.for_each_window([&](int64_t output, int64_t input, int64_t first) {
    for (int64_t i = first; i < first + filters.taps; ++i) sums[output] += double{values[i]} * shifts[input];
  });
}

}  // namespace octavo
