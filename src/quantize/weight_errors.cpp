#include "quantize/weight_errors.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "quantize/filters.h"
#include "rewrite/rounding.h"

namespace octavo {

WeightErrors weight_errors(const Graph& graph, const Node& product, const Tensor& original) {
  const Node& dequantize = *graph.producer(product.input(1), "DequantizeLinear");
  const Tensor stored = graph.constant(dequantize.input(0));
  const std::vector<float> codes = to_floats(stored),
                           rounded = to_floats(weight_values(graph, product.input(1))),
                           exact = to_floats(original),
                           scales = to_floats(graph.constant(dequantize.input(1)));
  const float middle = stored.dtype() == DType::kUInt8 ? 128 : 0;
  const int axis = output_channel_axis(product, original.rank());
  const int64_t channels = original.shape()[axis], run = dense_strides(original.shape())[axis];
  const float widest = std::abs(std::ranges::max(scales));
  const int64_t scale_axis = (dequantize.attributes.integer("axis", 1) + original.rank()) % original.rank();
  const bool by_channel = std::ssize(scales) == channels && scale_axis == axis;

  WeightErrors errors;
  std::vector<float> reach(channels);
  double squared_steps = 0;
  for (int64_t i = 0; i < original.size();) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double step = by_channel ? scales[channel] : widest;
      for (const int64_t end = i + run; i < end; ++i) {
        const double error = exact[i] - rounded[i];
        const float size = std::abs(codes[i] - middle);
        const bool clipped = size >= 127 && error * rounded[i] > 0;
        (clipped ? errors.clipping : errors.rounding) += error * error;
        const double steps = clipped || step == 0 ? 0 : std::abs(error / step);
        squared_steps += steps * steps;
        errors.most_steps = std::max(errors.most_steps, steps);
        reach[channel] = std::max(reach[channel], size / 127);
      }
    }
  }
  for (const float share : reach) errors.range_used += share / static_cast<double>(channels);
  errors.steps = std::sqrt(squared_steps / static_cast<double>(original.size()));
  return errors;
}

}  // namespace octavo
