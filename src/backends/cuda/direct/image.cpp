#include "backends/cuda/direct/image.h"

#include <cstring>
#include <numeric>

#include "base/text.h"

namespace octavo::cuda {
namespace {

Pixels pixels_of(const Layer& layer, const View& view) {
  const int64_t pitch = image_of(layer, view).pitch;
  checked_count(layer, pitch * size_of(view.dtype));
  return {view.data, static_cast<int>(pitch)};
}

Extent2D size_of_image(const Layer& layer, const View& view) {
  const Image image = image_of(layer, view);
  checked_count(layer, image.pixels());
  return {static_cast<int>(image.height), static_cast<int>(image.width)};
}

Extent2D as_extent(const std::array<int, 2>& pair) { return {pair[0], pair[1]}; }

}  // namespace

std::string why_no_epilogue(const Layer& layer) {
  if (generate_steps(layer).loads.size() <= Epilogue::kMostLoads) return {};
  return fmt::format("its steps read more than {} tensors", Epilogue::kMostLoads);
}

std::string epilogue_config(const Layer& layer, const StepCode& steps) {
  std::vector<int> is_image;
  for (const int input : steps.loads)
    is_image.push_back(spread_of(layer, layer.inputs[input]) == Spread::kImage);
  return constants("kLoadsImage", is_image) + type_alias("Input", device_type(multiplied_input(layer).dtype));
}

Epilogue make_epilogue(const Layer& layer, const StepCode& steps, const Call& call) {
  const int axis = channel_axis(layer);
  Epilogue epilogue{.constants = steps.constants, .channels = static_cast<int>(call.outputs[0].shape[axis])};
  for (size_t i = 0; i < steps.loads.size(); ++i) {
    const View& view = call.inputs[steps.loads[i]];
    epilogue.loads[i] = spread_of(layer, layer.inputs[steps.loads[i]]) == Spread::kImage
                            ? pixels_of(layer, view)
                            : Pixels{view.data, static_cast<int>(view.strides[axis])};
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    epilogue.stores[i] = pixels_of(layer, call.outputs[i]);
    epilogue.quantizers[i] = quantizer_of(layer.outputs[i]);
  }
  return epilogue;
}

Windowing make_windowing(const Layer& layer, const Window2D& window, const View& input, const View& output) {
  return {pixels_of(layer, input),      size_of_image(layer, input), size_of_image(layer, output),
          as_extent(window.size),       as_extent(window.stride),    as_extent(window.dilation),
          as_extent(window.pad_before), as_extent(window.pad_after)};
}

std::string filters_config(const Layer& layer) {
  const Product& product = *layer.as<Product>();
  const bool shifted = multiplied_input(layer).zero_point != 0 || product.zero_point_input != kNone;
  return constant("kInputZero", shifted) + constant("kWeightZero", !product.weight_zero.empty());
}

std::vector<float> float_weights(const Layer& layer) {
  const Tensor& weights = layer.as<Product>()->weights;
  return to_floats(layer.precision == Precision::kFp16 ? cast(weights, DType::kFloat16) : weights);
}

DeviceFilters::DeviceFilters(const Layer& layer, const std::vector<uint32_t>& packed_weights,
                             const Device& device)
    : zero_point_input_(layer.as<Product>()->zero_point_input) {
  const Product& product = *layer.as<Product>();
  std::vector<int32_t> sums;
  if (product.weights.dtype() == DType::kInt8) {
    const std::span<int8_t> weights = product.weights.values<int8_t>();
    const int64_t depth = product.weights.size() / product.filters();
    for (auto first = weights.begin(); first != weights.end(); first += depth)
      sums.push_back(std::accumulate(first, first + depth, 0));
  }
  // One allocation holds the four arrays and then the weights.
  const int64_t length = round_up(product.filters(), 32);
  std::vector<uint32_t> words(4 * length);
  const auto place = [&](int index, const auto& values) {
    if (!values.empty()) std::memcpy(&words[index * length], values.data(), values.size() * sizeof(uint32_t));
  };
  place(0, product.scale);
  place(1, product.bias);
  place(2, sums);
  place(3, product.weight_zero);
  words.insert(words.end(), packed_weights.begin(), packed_weights.end());
  memory_ = device.upload(words);
  const auto* floats = static_cast<const float*>(memory_.get());
  const auto* integers = static_cast<const int*>(memory_.get());
  filters_ = {.weights = integers + 4 * length,
              .scale = floats,
              .bias = floats + length,
              .weight_sum = integers + 2 * length,
              .weight_zero = integers + 3 * length,
              .zero_point = multiplied_input(layer).zero_point};
}

Filters DeviceFilters::bind(const Call& call) const {
  Filters filters = filters_;
  if (zero_point_input_ != kNone) filters.zero_point_input = call.inputs[zero_point_input_].data;
  return filters;
}

}  // namespace octavo::cuda
