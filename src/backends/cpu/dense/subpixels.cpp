#include "backends/cpu/dense/subpixels.h"

#include "backends/cpu/dense/routines.h"

namespace octavo::cpu::dense {
namespace {

template <class T>
std::vector<T> repeated(const std::vector<T>& values, int64_t times) {
  std::vector<T> all;
  for (int64_t i = 0; i < times; ++i) all.insert(all.end(), values.begin(), values.end());
  return all;
}

}  // namespace

std::optional<Product> subpixel_product(const Layer& layer) {
  const Product& product = *layer.as<Product>();
  const Window2D& window = product.window;
  const int64_t subpixels = int64_t{window.size[0]} * window.size[1];
  if (!product.transposed || product.groups != 1 || layer.outputs[0].dtype == DType::kInt32) return {};
  if (subpixels == 1 || product.filters() >= kPanel / 2 || subpixels * product.filters() > kMaxColumns)
    return {};
  for (int axis = 0; axis < 2; ++axis) {
    const bool tiles = window.size[axis] == window.stride[axis] && window.dilation[axis] == 1 &&
                       window.pad_before[axis] == 0;
    if (!tiles || layer.outputs[0].shape[2 + axis] != layer.inputs[0].shape[2 + axis] * window.size[axis])
      return {};
  }
  return Product{.weights = transposed(product.weights, {1, 2, 0, 3})
                                .reshaped({subpixels * product.filters(), 1, 1, product.channels()}),
                 .weight_zero = repeated(product.weight_zero, subpixels),
                 .scale = repeated(product.scale, subpixels),
                 .bias = repeated(product.bias, subpixels),
                 .zero_point_input = product.zero_point_input};
}

int64_t list_subpixels(const Window2D& window, int64_t input_width, int64_t first, int count,
                       int32_t* pixels) {
  const auto [height, width] = window.size;
  const int64_t line = input_width * width;
  const ptrdiff_t subpixels = height * width;
  for (int64_t top = 0, x = first % input_width, left = count; left > 0; top += height * line, x = 0) {
    const int64_t run = std::min(left, input_width - x);
    for (int row = 0; row < height; ++row) {
      for (int column = 0; column < width; ++column) {
        int32_t* to = pixels + (row * width + column);
        for (int64_t i = 0; i < run; ++i)
          to[i * subpixels] = static_cast<int32_t>(top + row * line + (x + i) * width + column);
      }
    }
    pixels += run * subpixels, left -= run;
  }
  return first / input_width * height * line;
}

}  // namespace octavo::cpu::dense
