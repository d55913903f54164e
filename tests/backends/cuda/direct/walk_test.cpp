// Maps and resampling.
#include <random>

#include "cases.h"

namespace octavo::testing {
namespace {

Shape image_shape(int channels, int height, int width) {
  return {Dim::symbol("batch"), channels, height, width};
}
Operand planar(const Shape& shape, const Format& format) { return make_operand(shape, format); }
Operand interleaved(const Shape& shape, const Format& format) { return make_image(shape, format, gpu()); }
Layer map(Operand input, std::vector<Operand> outputs) {
  return {.inputs = {std::move(input)}, .outputs = std::move(outputs)};
}

TEST(GpuMap, ChangesLayoutsAndTypes) {
  const std::pair<Format, Format> types[] = {{kF32, {DType::kUInt8, 113}},
                                             {{DType::kInt64}, {DType::kInt64}},
                                             {kS8, kS8},
                                             {kF32, kF16},
                                             {{DType::kInt8, -3}, kF32},
                                             {{DType::kInt32}, kF32},
                                             {kF16, {DType::kBool}}};
  std::vector<Case> cases;
  for (const auto& [from, to] : types) {
    for (const Shape& shape : {image_shape(3, 12, 20), image_shape(40, 7, 7)}) {
      cases.push_back({map(planar(shape, from), {interleaved(shape, to)})});
      cases.push_back({map(interleaved(shape, from), {planar(shape, to)})});
    }
    cases.push_back(
        {map(planar({Dim::symbol("batch"), 1001}, from), {planar({Dim::symbol("batch"), 1001}, to)})});
  }
  const Shape shape = image_shape(24, 5, 8), six{Dim::symbol("batch"), 3, 2, 5, 2, 4};
  cases.push_back(
      {map(interleaved(shape, kU8), {interleaved(shape, {DType::kInt8, 5, 32}), planar(shape, kF16)})});
  cases.push_back({map(make_operand(six, kF16, {0, 4, 2, 1, 3, 5}), {planar(six, kF16)})});
  cases.push_back({map(planar({}, {DType::kFloat64}), {planar({}, kF32)})});
  cases.push_back({map(planar(shape, kF32), {planar(shape, kF32)})});
  cases.back().layer.inputs[0].strides[3] = -1;
  expect_all_match(cases, 7);
}

TEST(GpuMap, BroadcastsAndAppliesSteps) {
  const Shape shape = image_shape(36, 6, 5);
  std::vector<Case> cases;
  for (const Format& format : {kU8, kF16, kF32}) {
    for (const auto& layout : {interleaved, planar}) {
      // Squeeze-and-excitation, with a residual.
      Layer layer = map(layout(shape, format), {layout(shape, format)});
      Operand gate{.dtype = DType::kFloat16, .shape = shape, .strides = {36, 1, 0, 0}};
      const int scaled = add_apply(layer, Fn::kMul, {0, add_load(layer, gate)});
      layer.inputs.push_back(layout(shape, format));
      layer.inputs.back().last_use = true;
      layer.steps.push_back(
          {.kind = Step::Kind::kAddInput, .arguments = {scaled}, .alpha = 0.013f, .input = 2});
      add_apply(layer, Fn::kClip, {scaled + 1}, 0.1f, 3);
      cases.push_back({layer});
    }
  }
  for (int fn = 0; fn <= static_cast<int>(Fn::kCos); ++fn) {
    Layer layer = map(planar(shape, kF32), {planar(shape, kF32), planar(shape, {DType::kInt8, 9})});
    const int b = add_load(layer, planar(shape, {DType::kInt8, 1})), c = add_constant(layer, -2.5f);
    add_apply(layer, static_cast<Fn>(fn), {0, b, c}, 0.3f, 0.7f);
    cases.push_back({layer});
  }
  // More constants than the arguments hold.
  Layer chain = map(planar(shape, kF32), {planar(shape, kF32)});
  for (int i = 0; i < 20; ++i)
    add_apply(chain, Fn::kAdd, {2 * i, add_constant(chain, 0.1f * static_cast<float>(i))});
  cases.push_back({chain});
  expect_all_match(cases, 3);
}

TEST(GpuMap, StoresWholeNumbersAsIntegers) {
  const Shape shape{Dim::symbol("batch"), 37};
  std::vector<Case> cases;
  for (const DType from : {DType::kInt64, DType::kInt32, DType::kBool}) {
    Layer layer =
        map(planar(shape, {from}), {planar(shape, {DType::kInt64}), planar(shape, {DType::kInt32})});
    add_apply(layer, Fn::kSub, {0, add_load(layer, planar(shape, {DType::kInt64}))});
    cases.push_back({layer});
  }
  expect_all_match(cases, 1);
}

TEST(GpuMap, QuantizesTiesAndExtremesAsTheReferenceDoes) {
  const std::vector<float> values = {0.5f,   1.5f,    2.5f,   -0.5f,  -1.5f,      126.5f,
                                     127.5f, -128.5f, 255.5f, NAN,    INFINITY,   -INFINITY,
                                     3e9f,   -3e9f,   5e6f,   -13e6f, 0.49999997f};
  const Shape shape{std::ssize(values)};
  std::vector<Case> cases;
  for (const int zero_point : {0, 77}) {
    Layer layer = map(planar(shape, kF32), {planar(shape, {DType::kUInt8, zero_point}),
                                            planar(shape, {DType::kInt8, -zero_point})});
    for (Operand& output : layer.outputs) output.inverse_scale = 1;
    cases.push_back({layer, {}, {.given = {{0, float_tensor({std::ssize(values)}, values)}}}});
  }
  expect_all_match(cases, 1);
}

// Random tables along `axes`, with some fill values among them.
Case resample(Operand input, Operand output, const std::vector<int>& axes, int taps) {
  std::mt19937 random(taps);
  Case one{map(std::move(input), {std::move(output)})};
  Layer& layer = one.layer;
  Resample main{.fill = 1.25f};
  for (const int axis : axes) {
    const int64_t size = layer.outputs[0].shape[axis].value();
    std::vector<int64_t> positions(size * taps);
    for (int64_t& position : positions)
      position =
          random() % 16 == 0 ? -1 : static_cast<int64_t>(random() % layer.inputs[0].shape[axis].value());
    main.axes.push_back({axis, taps, static_cast<int>(layer.inputs.size())});
    one.trial.given[main.axes.back().positions] = integer_tensor({size, taps}, positions, DType::kInt32);
    layer.inputs.push_back(planar({size, taps}, {DType::kInt32}));
    if (taps == 1) continue;
    main.axes.back().weights = static_cast<int>(layer.inputs.size());
    layer.inputs.push_back(planar({size, taps}, kF32));
  }
  layer.main = main;
  return one;
}

TEST(GpuResample, MatchesTheReference) {
  const Shape from = image_shape(35, 5, 6), to = image_shape(35, 11, 8), wider = image_shape(41, 5, 6);
  std::vector<Case> cases;
  for (const Format& format : {Format{DType::kUInt8, 40}, kF16, kF32}) {
    for (const int taps : {1, 2, 4})
      cases.push_back(resample(interleaved(from, format), interleaved(to, format), {2, 3}, taps));
    cases.push_back(resample(planar(from, format), interleaved(to, kS8), {2, 3}, 1));
    cases.push_back(resample(interleaved(from, format), planar(to, kF32), {2, 3}, 5));
    cases.push_back(resample(interleaved(from, format), interleaved(wider, format), {1}, 1));
    cases.push_back(resample(planar(from, format), planar(wider, format), {1}, 2));
  }
  expect_all_match(cases, 4);
}

}  // namespace
}  // namespace octavo::testing
