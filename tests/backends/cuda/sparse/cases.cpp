#include "cases.h"

#include "support/pruning.h"

namespace octavo::testing {
namespace {

constexpr Format kU8{DType::kUInt8}, kS8{DType::kInt8}, kF16{DType::kFloat16}, kF32{DType::kFloat32};

void add_gelu(Layer& layer) { add_apply(layer, Fn::kGelu, {0}); }

void add_gelu_and_gain(Layer& layer) {
  const int activated = add_apply(layer, Fn::kGelu, {0});
  add_apply(layer, Fn::kMul, {activated, add_load(layer, make_channel_vector(layer))});
}

void add_gain_and_gate(Layer& layer) {
  const int last = static_cast<int>(layer.steps.size());
  const int gained = add_apply(layer, Fn::kMul, {last, add_load(layer, make_channel_vector(layer))});
  const Operand gate = make_operand(layer.outputs[0].shape, {DType::kInt8, 3}, {0, 2, 3, 1}, 16);
  add_apply(layer, Fn::kMul, {gained, add_load(layer, gate)});
}

ProductSpec sized(int height, int width, int channels, int filters, ProductSpec rest) {
  rest.height = height, rest.width = width, rest.channels = channels, rest.filters = filters;
  return rest;
}

}  // namespace

Layer SparseCase::make(const Backend& backend) const {
  Layer layer = make_product(spec, backend);
  prune(std::get<Product>(layer.main));
  if (finish != nullptr) finish(layer);
  return layer;
}

const std::vector<SparseCase>& sparse_cases() {
  const Window2D square = square_window(3), halving = square_window(3, 2);
  const Window2D odd{
      .size = {3, 2}, .stride = {2, 1}, .dilation = {2, 3}, .pad_before = {3, 0}, .pad_after = {1, 4}};
  const Format shifted{DType::kUInt8, 131};
  // clang-format off
  static const std::vector<SparseCase> cases = {
      {"Projections", sized(67, 1, 768, 384, {.matrix = true, .input = shifted, .outputs = {kF16}})},
      {"GeluAndGain", sized(50, 1, 256, 768, {.matrix = true, .input = shifted, .outputs = {shifted}, .folded = false}), 1024, add_gelu_and_gain},
      {"Gelu", sized(50, 1, 96, 100, {.matrix = true, .input = kS8, .outputs = {kS8}, .folded = false}), 1, add_gelu},
      {"DeepResidual", sized(67, 1, 2048, 256, {.matrix = true, .input = shifted, .outputs = {kF16}, .residual = kF16})},
      {"FloatResidual", sized(67, 1, 130, 70, {.matrix = true, .input = kS8, .outputs = {kF32}, .residual = kF32})},
      {"ManyTiles", sized(9001, 1, 30, 24, {.matrix = true, .input = shifted, .outputs = {{DType::kInt8, 4, 16}}, .residual = kS8}), 64, nullptr, {9}},
      {"Classifier", sized(1, 1, 512, 1000, {.matrix = true, .outputs = {kF32}}), 1, nullptr, {1, 70}},
      {"IntegerSums", sized(33, 1, 100, 50, {.matrix = true, .weight_zero = true, .runtime_zero_point = true, .outputs = {{DType::kInt32}}})},
      {"Square", sized(9, 7, 128, 256, {.window = square, .residual = kU8, .low = 0, .weights = Fill::kExtremes})},
      {"HalvingWithBorders", sized(23, 18, 48, 80, {.window = halving, .input = {DType::kInt8, -128, 16}, .outputs = {{DType::kUInt8, 3, 32}}, .low = -1, .high = 1.5f})},
      {"OddWindow", sized(13, 11, 22, 37, {.window = odd, .weight_zero = true, .input = shifted, .outputs = {kF16, kU8}})},
      {"VectorAndImages", sized(8, 9, 64, 142, {.outputs = {kS8, kF32}, .residual = kF16, .folded = false}), 64, add_gain_and_gate},
      {"HalfGelu", sized(40, 1, 200, 392, {.matrix = true, .input = kF16, .outputs = {kF16}}), 1024, add_gelu},
      {"HalfSquare", sized(9, 7, 136, 250, {.window = square, .input = kF16, .outputs = {kF16}, .residual = kF16, .low = 0})},
  };
  // clang-format on
  return cases;
}

}  // namespace octavo::testing
