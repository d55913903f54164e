// Pools, depthwise convolutions and the product on CUDA cores.
#include "cases.h"

namespace octavo::testing {
namespace {

constexpr Format kShiftedU8{DType::kUInt8, 131}, kShiftedS8{DType::kInt8, -7, 16};
constexpr Window2D kLopsided{
    .size = {2, 3}, .stride = {1, 2}, .dilation = {3, 2}, .pad_before = {2, 0}, .pad_after = {1, 2}};

TEST(GpuPool, WindowsMatchTheReference) {
  std::vector<Case> cases;
  const auto add = [&](const Pool& pool, int channels, const Format& input,
                       const std::vector<Format>& outputs) {
    cases.push_back({make_pool(pool, 13, 10, channels, input, outputs, gpu())});
  };
  for (const Format& format : {kU8, kF16, kShiftedS8, kF32}) {
    add({.window = square_window(3, 2)}, 35, format, {format});
    add({.average = true, .count_padding = true, .window = square_window(3)}, 64, format, {format});
    add({.window = kLopsided}, 21, format, {kF32, kShiftedU8});
    add({.average = true, .window = square_window(7, 3)}, 5, format, {kS8, kF16});
  }
  add({.window = square_window(5)}, 48, kS8, {kS8});
  // As with ceil_mode: the last window overhangs the padding.
  add({.average = true, .count_padding = true, .window = square_window(3, 2)}, 16, kShiftedU8, {kF32});
  std::get<Pool>(cases.back().layer.main).window.pad_after = {0, 0};
  expect_all_match(cases, 4);
}

TEST(GpuPool, GlobalPoolsMatchTheReference) {
  const std::vector<std::string> tactics = {"pool global 32x8", "pool global 8x8", "pool global 8x32 l1",
                                            "pool global 2x256"};
  std::vector<Case> cases;
  for (const Format& format : {kShiftedU8, kF32, kS8, kF16}) {
    cases.push_back(
        {make_pool({.average = true, .global = true}, 7, 7, 531, format, {format, kF32}, gpu()), tactics});
    cases.push_back({make_pool({.global = true}, 1, 9, 40, format, {format}, gpu())});
    cases.push_back({make_pool({.average = true, .global = true}, 47, 45, 6, format, {kF32}, gpu())});
  }
  // One thread's sum is too large for a float.
  cases.push_back({make_pool({.average = true, .global = true}, 1101, 1101, 1, kShiftedU8, {kF32}, gpu()),
                   {tactics[0]},
                   {.batches = {1}}});
  expect_all_match(cases, 3);
}

Layer depthwise(ProductSpec spec) {
  spec.filters = spec.groups = spec.channels;
  spec.height = 15;
  spec.width = 18;
  return make_product(spec, gpu());
}

// x * HardSigmoid(x) + a vector over the channels + a scalar.
Layer with_steps(Layer layer) {
  const int x = static_cast<int>(layer.steps.size());
  const int gated = add_apply(layer, Fn::kMul, {x, add_apply(layer, Fn::kHardSigmoid, {x}, 0.2f, 0.5f)});
  Operand operand = make_channel_vector(layer);
  const int sum = add_apply(layer, Fn::kAdd, {gated, add_load(layer, operand)});
  operand.strides = Shape(operand.shape.size());
  add_apply(layer, Fn::kAdd, {sum, add_load(layer, operand)});
  return layer;
}

TEST(GpuDepthwise, MatchesTheReference) {
  const std::vector<std::string> small = {"depthwise 1x1", "depthwise 1x2",    "depthwise 2x2",
                                          "depthwise 1x4", "depthwise 4x2 l1", "depthwise 7x2"};
  std::vector<Case> cases = {
      {depthwise({.channels = 24, .window = square_window(3), .low = 0, .high = 1.5f}),
       {"depthwise 7x2", "depthwise 1x1"}},
      {depthwise({.channels = 7, .window = square_window(5, 2), .input = kF16, .outputs = {kF16}, .low = 0})},
      {with_steps(depthwise({.channels = 18,
                             .window = kLopsided,
                             .weight_zero = true,
                             .input = kShiftedS8,
                             .outputs = {kShiftedU8, kF16},
                             .residual = kS8,
                             .folded = false}))},
      {depthwise({.channels = 256, .window = square_window(3), .input = kShiftedU8, .outputs = {kS8}}),
       small},
      {depthwise({.channels = 37, .window = square_window(3, 2), .input = kS8, .low = 0}), small},
      {depthwise({.channels = 9,
                  .window = square_window(4, 3),
                  .weight_zero = true,
                  .runtime_zero_point = true,
                  .outputs = {{DType::kInt32}}})},
      {depthwise(
           {.channels = 16, .window = {.size = {1, 12}, .pad_before = {0, 11}}, .weights = Fill::kExtremes}),
       {},
       {.fill = Fill::kExtremes}},
  };
  for (const int size : {5, 7, 9})
    cases.push_back({depthwise({.channels = 20, .window = square_window(size), .input = kShiftedU8}),
                     {},
                     {.typical = {{"batch", 999}}}});
  for (const Format& format : {kF16, kF32})
    for (const Window2D& window : {square_window(3), square_window(3, 2), square_window(7), kLopsided})
      cases.push_back({depthwise({.channels = 10,
                                  .window = window,
                                  .input = format,
                                  .outputs = {format, kS8},
                                  .residual = format}),
                       {},
                       {.typical = {{"batch", 999}}}});
  expect_all_match(cases, 3);
}

TEST(GpuProduct, MatchesTheReferenceOnCudaCores) {
  const std::vector<std::string> all = {"simt 128x128", "simt 128x64", "simt 64x64",
                                        "simt 16x64",   "simt 128x32", "simt 128x16"};
  std::vector<Case> cases;
  const auto add = [&](const ProductSpec& spec) {
    cases.push_back({make_product(spec, gpu()), {all[(cases.size() + 2) % all.size()]}});
  };
  for (const Format& in : {kShiftedU8, kF32, kF16, kS8}) {
    const bool codes = is_8bit(in.dtype);
    add({.height = 17,
         .width = 14,
         .channels = 3,
         .filters = 10,
         .window = square_window(7, 2),
         .packed = true,
         .input = in,
         .outputs = {in},
         .low = 0});
    add({.height = 11,
         .width = 12,
         .channels = 15,
         .filters = 21,
         .window = kLopsided,
         .groups = 3,
         .weight_zero = codes,
         .input = in,
         .outputs = {kF16, kShiftedU8},
         .folded = false});
    cases.back().layer = with_steps(cases.back().layer);
    add({.height = 5,
         .width = 6,
         .channels = 32,
         .filters = 24,
         .window = square_window(3, 2),
         .groups = 2,
         .transposed = true,
         .input = in,
         .outputs = {kF32},
         .residual = kF16});
    add({.height = 4,
         .width = 5,
         .channels = 6,
         .filters = 6,
         .window = kLopsided,
         .groups = 6,
         .transposed = true,
         .input = in,
         .outputs = {in}});
    add({.height = 45,
         .channels = 70,
         .filters = 133,
         .matrix = true,
         .packed = in.dtype == DType::kFloat16,
         .input = in,
         .outputs = {in},
         .residual = in});
  }
  add({.height = 9,
       .width = 9,
       .channels = 20,
       .filters = 9,
       .window = square_window(3),
       .weight_zero = true,
       .runtime_zero_point = true,
       .outputs = {{DType::kInt32}},
       .weights = Fill::kExtremes});
  for (const Format& in : {kF32, kShiftedU8})
    cases.push_back({make_product({.height = 9,
                                   .width = 8,
                                   .channels = 16,
                                   .filters = 140,
                                   .window = square_window(3),
                                   .input = in,
                                   .outputs = {in},
                                   .residual = in,
                                   .low = 0},
                                  gpu()),
                     all});
  expect_all_match(cases, 6);
}

}  // namespace
}  // namespace octavo::testing
