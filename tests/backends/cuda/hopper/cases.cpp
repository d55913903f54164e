#include "cases.h"

namespace octavo::testing {
namespace {

constexpr Format kU8{DType::kUInt8}, kS8{DType::kInt8}, kF16{DType::kFloat16}, kF32{DType::kFloat32};

void add_silu(Layer& layer) {
  const int x = static_cast<int>(layer.steps.size());
  add_apply(layer, Fn::kMul, {x, add_apply(layer, Fn::kSigmoid, {x})});
}

void add_gelu(Layer& layer) { add_apply(layer, Fn::kGelu, {0}); }

// The gains are random, and some are negative.
template <Fn kFn>
void add_gelu_and_gain(Layer& layer) {
  Operand gains = make_channel_vector(layer);
  gains.constant = true;
  const int activated = add_apply(layer, kFn, {0});
  add_apply(layer, Fn::kMul, {activated, add_load(layer, gains)});
}

void add_gelu_in_fine_steps(Layer& layer) {
  add_gelu(layer);
  layer.outputs[0].scale = 0.002f, layer.outputs[0].inverse_scale = 500;
}

void add_gain_and_shift(Layer& layer) {
  const int x = static_cast<int>(layer.steps.size());
  const int scaled = add_apply(layer, Fn::kMul, {x, add_load(layer, make_channel_vector(layer))});
  add_apply(layer, Fn::kAdd, {scaled, add_load(layer, make_channel_vector(layer))});
}

void add_prelu_and_gate(Layer& layer) {
  const int activated = add_apply(layer, Fn::kPRelu, {0, add_load(layer, make_channel_vector(layer))});
  const Operand gate = make_operand(layer.outputs[0].shape, {DType::kInt8, 3}, {0, 2, 3, 1}, 16);
  add_apply(layer, Fn::kMul, {activated, add_load(layer, gate)});
}

void take_bytes_channels_last(Layer& layer) {
  layer.inputs[0] = make_operand(layer.inputs[0].shape, {DType::kUInt8, 114}, {0, 2, 3, 1});
  layer.inputs[0].external = true;
  std::get<Product>(layer.main).packed = make_operand(layer.inputs[0].shape, {DType::kUInt8, 114});
}

// A free width makes the strides arguments, where they would be constants of the code.
void free_the_width(Layer& layer) {
  const Dim width = Dim::symbol("width");
  Shape from = layer.inputs[0].shape, to = layer.outputs[0].shape;
  from[3] = width, to[3] = floor_div(width, layer.as<Product>()->window.stride[1]);
  layer.inputs[0] = make_operand(from, kF16);
  layer.outputs[0].shape = to;
  layer.outputs[0].strides = make_operand(to, kU8, {0, 2, 3, 1}, 16).strides;
}

ProductSpec conv(int height, int width, int channels, int filters, Window2D window, ProductSpec rest = {}) {
  rest.height = height, rest.width = width, rest.channels = channels, rest.filters = filters;
  rest.window = window;
  return rest;
}

ProductSpec matrix(int rows, int depth, int filters, ProductSpec rest) {
  rest.matrix = true;
  return conv(rows, 1, depth, filters, {}, std::move(rest));
}

std::vector<ProductCase> make_cases() {
  const Window2D point, square = square_window(3), halving = square_window(3, 2);
  const Window2D odd{
      .size = {3, 2}, .stride = {2, 1}, .dilation = {2, 3}, .pad_before = {3, 0}, .pad_after = {1, 4}};
  const Window2D doubling{.size = {2, 2}, .stride = {2, 2}};
  const Window2D overlapping{.size = {4, 3}, .stride = {2, 2}, .pad_before = {1, 1}, .pad_after = {1, 0}};
  const Window2D line{.size = {1, 5}, .stride = {1, 3}, .pad_before = {0, 2}, .pad_after = {0, 2}};
  const auto patches = [](int size) { return Window2D{.size = {size, size}, .stride = {size, size}}; };
  const Window2D leaping{
      .size = {3, 12}, .stride = {2, 9}, .dilation = {2, 1}, .pad_before = {2, 5}, .pad_after = {1, 6}};
  const Window2D speech{.size = {1, 3}, .stride = {1, 2}, .pad_before = {0, 1}, .pad_after = {0, 1}};
  const Window2D whole_line{.size = {1, 51}, .stride = {1, 51}, .pad_before = {0, 1}};
  const Window2D positional{.size = {1, 128}, .pad_before = {0, 64}, .pad_after = {0, 64}};
  const Window2D waveform{.size = {1, 10}, .stride = {1, 5}, .pad_before = {0, 3}, .pad_after = {0, 2}};
  const Format shifted{DType::kUInt8, 131};
  // clang-format off
  return {
      {"Residual", conv(9, 7, 256, 256, point, {.residual = kU8, .low = 0}), 2048},
      {"Deep", conv(7, 7, 256, 256, square, {.input = kS8, .outputs = {kS8}}), 256, nullptr, {1, 3}, Fill::kExtremes},
      {"DeepAtBatchOne", conv(7, 7, 256, 96, square, {.low = 0}), 1},
      {"Square64", conv(19, 21, 64, 64, square, {.low = 0}), 512},
      {"Square32WithBorders", conv(17, 9, 32, 32, square, {.input = {DType::kUInt8, 77}, .outputs = {{DType::kInt8, -5}}}), 2048},
      {"Halving", conv(23, 18, 48, 80, halving, {.input = {DType::kInt8, -128, 16}, .outputs = {{DType::kUInt8, 3, 32}}, .low = -1, .high = 1.5f}), 512},
      {"StridedPoint", conv(14, 13, 128, 128, square_window(1, 2), {.outputs = {kS8}}), 1024},
      {"ManyTilesOfPoints", conv(150, 151, 24, 16, point, {.input = {DType::kUInt8, 9}, .residual = Format{DType::kInt8, 4}}), 8, nullptr, {6}},
      {"ManyPatches", conv(120, 130, 8, 10, square, {.residual = kS8}), 8, nullptr, {9}},
      {"Expanding", conv(11, 10, 24, 144, point, {.input = kS8, .low = 0, .high = 2}), 2048},
      {"OddWindow", conv(13, 11, 20, 37, odd, {.input = {DType::kUInt8, 200}, .outputs = {kF16, kU8}})},
      {"SmallerThanItsWindow", conv(2, 3, 16, 16, square_window(7), {.input = {DType::kUInt8, 5}})},
      {"FewerRowsThanATile", conv(3, 5, 160, 64, square, {.residual = kS8}), 2, nullptr, {1, 4, 5}},
      {"Line", conv(1, 100, 40, 24, line, {.outputs = {kF32}, .residual = kF32})},
      {"Classifier", matrix(1, 512, 1000, {.outputs = {kF32}}), 1, nullptr, {1, 70}},
      {"IntegerSums", matrix(33, 100, 50, {.weight_zero = true, .runtime_zero_point = true, .outputs = {{DType::kInt32}}})},
      {"WeightZero", conv(9, 9, 32, 32, square, {.weight_zero = true, .runtime_zero_point = true})},
      {"Grouped", conv(9, 10, 128, 128, square, {.groups = 32, .low = 0})},
      {"RaggedGroups", conv(9, 10, 60, 105, halving, {.groups = 3, .input = {DType::kInt8, 7}})},
      {"Doubling", conv(9, 11, 64, 32, doubling, {.transposed = true, .low = 0}), 512},
      {"OverlappingPhases", conv(6, 7, 24, 20, overlapping, {.groups = 2, .transposed = true, .input = {DType::kUInt8, 31}, .residual = kU8})},
      {"OddPhases", conv(6, 7, 16, 48, odd, {.transposed = true, .input = kF16, .outputs = {kF16}})},
      {"Silu", conv(12, 12, 64, 64, square, {.input = {DType::kUInt8, 12}, .outputs = {{DType::kUInt8, 12}}, .folded = false}), 512, add_silu},
      {"Gelu", matrix(50, 96, 192, {.input = kS8, .outputs = {{DType::kUInt8, 8}}, .folded = false}), 64, add_gelu},
      {"VectorAndImage", conv(8, 9, 32, 42, point, {.outputs = {kS8, kF32}, .folded = false}), 64, add_prelu_and_gate},
      {"HalfResidual", conv(9, 7, 128, 256, point, {.input = kF16, .outputs = {kF16}, .residual = kF16, .low = 0}), 2048},
      {"HalfSquare", conv(15, 17, 36, 50, square, {.input = kF16, .outputs = {kF16, kU8}, .residual = kU8}), 512, add_silu},
      {"HalfGelu", matrix(40, 200, 72, {.input = kF16, .outputs = {kF16}}), 4, add_gelu},
      {"Stem7", conv(45, 50, 3, 64, square_window(7, 2), {.packed = true, .input = {DType::kUInt8, 114}, .low = 0}), 512},
      {"Stem3", conv(33, 30, 3, 32, halving, {.packed = true, .input = kS8, .low = 0}), 512},
      {"StemOfManyTiles", conv(120, 130, 1, 8, square, {.packed = true, .input = kS8}), 8, nullptr, {9}},
      {"OddStem", conv(20, 21, 4, 24, odd, {.weight_zero = true, .packed = true, .input = {DType::kInt8, -3}})},
      {"StemOfBytes", conv(30, 30, 3, 16, square_window(6, 2), {.packed = true}), 64, take_bytes_channels_last},
      {"WideCells", conv(41, 1, 3, 40, {.size = {4, 4}, .stride = {4, 4}}, {.packed = true}), 512, free_the_width},
      {"HalfStem", conv(45, 50, 3, 64, square_window(7, 2), {.packed = true, .input = kF16, .outputs = {kF16}}), 512},
      {"MergedProjections", matrix(67, 256, 576, {.input = shifted, .outputs = {kF16}}), 1024},
      {"WideResidual", matrix(67, 3072, 192, {.input = shifted, .outputs = {kF16}, .residual = kF16}), 1024},
      {"ResidentResidual", matrix(67, 768, 192, {.input = kS8, .outputs = {kF32}, .residual = kF32}), 1024},
      {"SplitDepth", matrix(1, 3072, 96, {.input = shifted, .outputs = {kF16}, .residual = kF16}), 128, nullptr, {1, 197}},
      {"SplitDepthOfManyTiles", matrix(1, 2048, 16, {.input = kS8, .outputs = {kF32}}), 1, nullptr, {9000}},
      {"SplitHalves", matrix(1, 2048, 72, {.input = kF16, .outputs = {kF16}, .residual = kF32}), 100, nullptr, {1, 130}},
      {"SplitTaps", conv(5, 5, 512, 32, square, {.weight_zero = true, .input = shifted}), 1, nullptr, {1, 3}},
      {"GeluAndGain", matrix(50, 256, 384, {.input = shifted, .outputs = {shifted}, .folded = false}), 1024, add_gelu_and_gain<Fn::kGelu>},
      {"TanhGeluAndGain", matrix(50, 96, 100, {.outputs = {kS8}, .folded = false}), 1, add_gelu_and_gain<Fn::kGeluTanh>},
      {"GeluInFineSteps", matrix(50, 96, 64, {.input = shifted, .outputs = {{DType::kUInt8, 85}}, .folded = false}), 1, add_gelu_in_fine_steps},
      {"HalfGeluAndGain", matrix(40, 128, 192, {.input = kF16, .outputs = {kF16}}), 1024, add_gelu_and_gain<Fn::kGelu>},
      {"VectorsInPhases", conv(6, 7, 32, 20, doubling, {.transposed = true, .folded = false}), 64, add_gain_and_shift},
      {"VectorsInPatches", conv(19, 21, 32, 40, square, {.residual = kU8, .folded = false}), 512, add_gain_and_shift},
      {"Speech", conv(1, 151, 80, 96, speech, {.input = kF16, .outputs = {kF16}}), 16, add_gelu},
      {"Waveform", conv(1, 903, 1, 96, waveform, {.packed = true, .input = shifted, .outputs = {kF16}}), 64},
      {"HalfWaveform", conv(1, 64, 2, 40, waveform, {.packed = true, .input = kF16, .outputs = {kF16}}), 1, add_gelu},
      {"SpeechPositions", conv(1, 139, 96, 96, positional, {.groups = 2, .input = kF16, .outputs = {kF16}}), 1},
      {"ShortSpeech", conv(1, 2, 96, 96, positional, {.groups = 2, .input = kS8}), 1},
      {"Patches16", conv(48, 64, 3, 96, patches(16), {.packed = true, .input = shifted, .outputs = {kF16}}), 2048},
      {"Patches14", conv(28, 45, 3, 64, patches(14), {.packed = true, .input = kF16, .outputs = {kF16}}), 4},
      {"PatchesOfBytes", conv(64, 70, 3, 16, patches(32), {.packed = true}), 4, take_bytes_channels_last},
      {"WindowAsLongAsTheLine", conv(1, 51, 3, 16, whole_line, {.packed = true}), 4},
      {"LongStride", conv(9, 50, 10, 24, leaping, {.weight_zero = true, .input = {DType::kInt8, -7}, .residual = kU8})},
  };
  // clang-format on
}

}  // namespace

Layer ProductCase::make(const Backend& backend) const {
  Layer layer = make_product(spec, backend);
  if (finish != nullptr) finish(layer);
  return layer;
}

const std::vector<ProductCase>& product_cases() {
  static const std::vector<ProductCase> cases = make_cases();
  return cases;
}

}  // namespace octavo::testing
