#include "support/layers.h"

#include <numeric>
#include <random>

namespace octavo::testing {
namespace {

constexpr float kScale = 0.0237f;

int64_t output_extent(const Window2D& window, int axis, int extent, bool transposed) {
  const int span = (window.size[axis] - 1) * window.dilation[axis] + 1;
  const int pads = window.pad_before[axis] + window.pad_after[axis];
  return transposed ? (extent - 1) * window.stride[axis] + span - pads
                    : (extent + pads - span) / window.stride[axis] + 1;
}

Precision precision_of(DType dtype) {
  return is_8bit(dtype) ? Precision::kInt8 : dtype == DType::kFloat16 ? Precision::kFp16 : Precision::kFp32;
}

// Results come out at about 1, whatever the depth.
void fill_constants(Product& product, const ProductSpec& spec) {
  std::mt19937 random(spec.seed);
  std::normal_distribution<float> normal;
  const Extents shape{spec.filters, spec.window.size[0], spec.window.size[1], spec.channels / spec.groups};
  const float root_depth = sqrtf(static_cast<float>(shape[1] * shape[2] * shape[3]));
  for (int k = 0; k < spec.filters; ++k) product.bias.push_back(0.3f * normal(random));
  if (!is_8bit(spec.input.dtype)) {
    product.weights = Tensor(DType::kFloat32, shape);
    for (float& w : product.weights.values<float>()) w = normal(random) / root_depth;
    return;
  }
  product.weights = Tensor(DType::kInt8, shape);
  for (int8_t& w : product.weights.values<int8_t>()) {
    const int extreme = random() % 2 == 0 ? -128 : 127;
    const int small = quantize(normal(random), 30, 0, -127, 127);
    w = static_cast<int8_t>(spec.weights == Fill::kExtremes ? extreme
                            : spec.weights == Fill::kSmall  ? small
                                                            : random());
  }
  for (int k = 0; k < spec.filters; ++k) {
    product.scale.push_back((1 + 0.2f * normal(random)) / (74 * 110 * root_depth));
    if (spec.weight_zero) product.weight_zero.push_back(static_cast<int>(random() % 61) - 30);
  }
}

int add_step(Layer& layer, const Step& step) {
  layer.steps.push_back(step);
  return static_cast<int>(layer.steps.size());
}

int add_input(Layer& layer, Operand input) {
  layer.inputs.push_back(std::move(input));
  return static_cast<int>(layer.inputs.size()) - 1;
}

}  // namespace

Operand make_operand(const Shape& shape, const Format& format, std::vector<int> order, int alignment) {
  Operand operand{.dtype = format.dtype, .shape = shape, .strides = shape};
  if (is_8bit(format.dtype)) {
    operand.scale = kScale;
    operand.inverse_scale = 1 / kScale;
    operand.zero_point = format.zero_point;
    operand.quantized = true;
  }
  if (order.empty()) {
    order.resize(shape.size());
    std::iota(order.begin(), order.end(), 0);
  }
  Dim stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    operand.strides[*axis] = stride;
    stride = stride * shape[*axis];
    if (axis == order.rbegin() && stride.is_constant())
      stride = round_up(stride.value() + format.extra_pitch, divide_up(alignment, size_of(format.dtype)));
  }
  return operand;
}

Operand make_image(const Shape& shape, const Format& format, const Backend& backend, bool matrix) {
  const bool last = matrix || shape.size() != 4;
  return make_operand(shape, format, last ? std::vector<int>{} : std::vector{0, 2, 3, 1},
                      backend.traits().alignment);
}

Window2D square_window(int size, int stride) {
  return {.size = {size, size},
          .stride = {stride, stride},
          .pad_before = {size / 2, size / 2},
          .pad_after = {size / 2, size / 2}};
}

Layer make_product(const ProductSpec& spec, const Backend& backend) {
  const Dim batch = Dim::symbol("batch");
  Shape from{batch, spec.channels, spec.height, spec.width};
  Shape to{batch, spec.filters, output_extent(spec.window, 0, spec.height, spec.transposed),
           output_extent(spec.window, 1, spec.width, spec.transposed)};
  if (spec.matrix) {
    from = {batch, spec.height, spec.channels};
    to = {batch, spec.height, spec.filters};
  }
  Layer layer{.name = "product", .precision = precision_of(spec.input.dtype)};
  Product product{
      .matrix = spec.matrix, .transposed = spec.transposed, .window = spec.window, .groups = spec.groups};
  fill_constants(product, spec);
  layer.inputs = {make_image(from, spec.input, backend, spec.matrix)};
  if (spec.packed) {
    product.packed = layer.inputs[0];
    layer.inputs[0] = make_operand(from, {DType::kFloat32});
    layer.inputs[0].external = true;
  }
  if (spec.runtime_zero_point) {
    layer.inputs[0].zero_point = 0;
    product.zero_point_input = add_input(layer, {.dtype = spec.input.dtype});
  }
  for (const Format& format : spec.outputs)
    layer.outputs.push_back(make_image(to, format, backend, spec.matrix));
  if (layer.outputs.size() > 1) layer.outputs[1].inverse_scale *= is_8bit(layer.outputs[1].dtype) ? 0.77f : 1;

  float folded = 1;
  if (spec.folded && layer.precision == Precision::kInt8 && layer.outputs.size() == 1)
    std::swap(folded, layer.outputs[0].inverse_scale);
  for (float& scale : product.scale) scale *= folded;
  for (float& bias : product.bias) bias *= folded;
  if (spec.residual) {
    const int input = add_input(layer, make_image(to, *spec.residual, backend, spec.matrix));
    layer.inputs[input].last_use = true;
    const float scale = is_8bit(spec.residual->dtype) ? 0.31f * kScale : 1;
    add_step(layer, {.kind = Step::Kind::kAddInput, .alpha = scale * folded, .input = input});
  }
  if (spec.low > -INFINITY || spec.high < INFINITY)
    add_apply(layer, Fn::kClip, {static_cast<int>(layer.steps.size())}, spec.low * folded,
              spec.high * folded);
  layer.main = std::move(product);
  return layer;
}

Layer make_pool(const Pool& pool, int height, int width, int channels, const Format& input,
                const std::vector<Format>& outputs, const Backend& backend) {
  const Dim batch = Dim::symbol("batch");
  Layer layer{.name = "pool", .precision = precision_of(input.dtype), .main = pool};
  layer.inputs = {make_image({batch, channels, height, width}, input, backend)};
  const Shape to{batch, channels, pool.global ? 1 : output_extent(pool.window, 0, height, false),
                 pool.global ? 1 : output_extent(pool.window, 1, width, false)};
  for (const Format& format : outputs) layer.outputs.push_back(make_image(to, format, backend));
  return layer;
}

int add_apply(Layer& layer, Fn fn, std::array<int, 3> arguments, float alpha, float beta) {
  return add_step(layer, {.fn = fn, .arguments = arguments, .alpha = alpha, .beta = beta});
}

int add_constant(Layer& layer, float value) {
  return add_step(layer, {.kind = Step::Kind::kConstant, .alpha = value});
}

int add_load(Layer& layer, Operand input) {
  return add_step(layer, {.kind = Step::Kind::kLoad, .input = add_input(layer, std::move(input))});
}

Operand make_channel_vector(const Layer& layer) {
  Operand vector{.shape = layer.outputs[0].shape, .strides = Shape(layer.outputs[0].shape.size())};
  vector.strides[channel_axis(layer)] = 1;
  return vector;
}

}  // namespace octavo::testing
