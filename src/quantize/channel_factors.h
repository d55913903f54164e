// What factors and shifts on the channels of a product's input and result mean for its weights and bias.
#pragma once

#include <vector>

#include "quantize/filters.h"

namespace octavo {

// A tensor becomes (x - shift) * factor. There is one of each for every channel.
struct ChannelFactors {
  // What is not given leaves its channels as they are.
  explicit ChannelFactors(int64_t channels, std::vector<float> given_factors = {},
                          std::vector<float> given_shifts = {});

  std::vector<float> factors, shifts;
};

// FP32 weights that undo the factors of the inputs, and apply those of the outputs.
Tensor rescaled_filters(const Filters& filters, const Tensor& weights, const ChannelFactors& inputs,
                        const ChannelFactors& outputs);

// Adds to each output channel's sum what the product no longer gets once its input is shifted.
void add_shifted_sums(const Filters& filters, const Tensor& weights, const std::vector<float>& shifts,
                      std::vector<double>& sums);

}  // namespace octavo
