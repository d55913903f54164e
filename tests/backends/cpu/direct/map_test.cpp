#include "backends/cpu/direct/dice.h"
#include "backends/cpu/levels.h"

namespace octavo::testing {
namespace {

constexpr DType kF32 = DType::kFloat32;
const std::vector<int> kChannelsLast = {0, 2, 3, 1};

Layer make_map(Operand input, std::vector<Operand> outputs) {
  return {.name = "map", .inputs = {std::move(input)}, .outputs = std::move(outputs)};
}

Operand external(Operand operand) {
  operand.external = true;
  return operand;
}

Shape random_shape(Dice& dice) {
  Shape shape = {Dim::symbol("batch")};
  for (int size = 1, rank = dice.between(1, 4); std::ssize(shape) <= rank && size < 1500;) {
    const int extent = size < 50 && dice.one_in(4) ? 272
                       : dice.one_in(2)            ? dice.channels()
                                                   : dice.between(1, 5);
    shape.emplace_back(std::min(extent, 15000 / size));
    size *= extent;
  }
  return shape;
}

// Sometimes reversed or broadcast along some axes.
Operand random_input(Dice& dice, const Shape& shape, const Format& format, const std::vector<int>& order) {
  Operand input =
      make_operand(shape, format, dice.one_in(2) ? order : dice.order(static_cast<int>(shape.size())));
  if (dice.one_in(3)) {
    for (Dim& stride : input.strides) stride = stride * dice.among({0, 0, 1, 1, -1, 2});
  }
  input.external = dice.one_in(2);
  return input;
}

using CpuMap = AtEveryLevel;
INSTANTIATE_TEST_SUITE_P(, CpuMap, every_level(), level_name);

TEST_P(CpuMap, CopiesElementsOfAnySizeBetweenAnyLayouts) {
  for (uint32_t seed = 0; seed < 150; ++seed) {
    Dice dice(seed);
    const Shape shape = random_shape(dice);
    const Format format = dice.format(
        dice.among({DType::kUInt8, DType::kUInt8, kF32, kF32, DType::kFloat16, DType::kInt64, DType::kBool}));
    const std::vector<int> order = dice.order(static_cast<int>(shape.size()));
    Layer layer =
        make_map(random_input(dice, shape, format, order), {external(make_operand(shape, format, order))});
    if (dice.one_in(4)) layer.outputs.push_back(make_operand(shape, format));
    ASSERT_TRUE(copies_bits(layer));
    expect_right(layer, {.seed = seed});
  }
}

TEST_P(CpuMap, ConvertsPicturesToAndFromChannelsLast) {
  for (const int channels : {1, 2, 3, 4, 5, 16, 19, 70}) {
    const Shape shape = {Dim::symbol("batch"), channels, channels < 16 ? 37 : 5, 23};
    const Operand planar = external(make_operand(shape, {kF32}));
    const Operand packed = make_operand(shape, {DType::kInt8, -3}, kChannelsLast);
    expect_right(make_map(planar, {packed}), {.fill = Fill::kExtremes});
    expect_right(make_map(packed, {planar}));
    expect_right(make_map(planar, {make_operand(shape, {kF32}, kChannelsLast)}));
    expect_right(make_map(packed, {external(make_operand(shape, {DType::kInt8, -3}))}));
  }
}

TEST_P(CpuMap, ConvertsBetweenAllTypes) {
  for (const DType from :
       {kF32, DType::kFloat16, DType::kFloat64, DType::kInt8, DType::kUInt8, DType::kInt16, DType::kUInt16,
        DType::kInt32, DType::kUInt32, DType::kInt64, DType::kUInt64, DType::kBool}) {
    for (const DType to : {kF32, DType::kFloat16, DType::kInt8, DType::kUInt8, DType::kBool}) {
      const Shape shape = {3, 45};
      expect_right(make_map(external(make_operand(shape, {from})),
                            {external(make_operand(shape, {to, is_8bit(to) ? 7 : 0}))}));
    }
  }
}

TEST_P(CpuMap, HandlesOneElement) {
  Layer layer = make_map(external(make_operand({}, {kF32})), {external(make_operand({}, {kF32}))});
  expect_right(layer);
  add_apply(layer, Fn::kNeg, {0});
  expect_right(layer);
}

int add_random_step(Dice& dice, Layer& layer, const std::vector<int>& order) {
  const int last = static_cast<int>(layer.steps.size());
  const auto any = [&] { return dice.one_in(2) ? last : dice.between(0, last); };
  const int kind = dice.between(0, 9);
  if (kind == 0) return add_constant(layer, 0.25f * static_cast<float>(dice.between(-8, 8)));
  if (kind > 3) {
    const Fn fn = dice.among(
        {Fn::kAdd, Fn::kMul, Fn::kClip, static_cast<Fn>(dice.between(0, static_cast<int>(Fn::kWhere)))});
    return add_apply(layer, fn, {any(), any(), any()}, dice.among({-0.7f, 0.0f, 0.2f, 2.0f}), 1.3f);
  }
  const int loaded = add_load(layer, random_input(dice, layer.outputs[0].shape, dice.stored(), order));
  layer.inputs.back().last_use = !layer.inputs.back().external;
  if (kind == 1)
    layer.steps.back() = {.kind = Step::Kind::kAddInput,
                          .arguments = {any()},
                          .alpha = 0.013f,
                          .input = layer.steps.back().input};
  return loaded;
}

TEST_P(CpuMap, RandomStepsGiveTheReferencesBits) {
  for (uint32_t seed = 0; seed < 250; ++seed) {
    Dice dice(seed);
    const Shape shape = random_shape(dice);
    const std::vector<int> order = dice.order(static_cast<int>(shape.size()));
    Layer layer = make_map(random_input(dice, shape, dice.stored(), order),
                           {make_operand(shape, dice.stored(), order)});
    if (dice.one_in(4)) layer.outputs.push_back(external(make_operand(shape, dice.stored())));
    for (int steps = dice.between(1, 7); steps > 0; --steps) add_random_step(dice, layer, order);
    expect_right(layer, {.seed = seed});
  }
}

TEST_P(CpuMap, KeepsManyValuesAlive) {
  const Shape shape = {3, 700};
  Layer layer = make_map(make_operand(shape, {kF32}), {make_operand(shape, {kF32})});
  for (int i = 0; i < 60; ++i) add_apply(layer, Fn::kLeakyRelu, {i}, 0.9f);
  for (int i = 0; i < 60; ++i) add_apply(layer, Fn::kSub, {i, 60 + i});
  expect_right(layer);
}

TEST_P(CpuMap, StepsBetweenCodesAreATable) {
  const Shape shape = {Dim::symbol("batch"), 37, 9, 11};
  for (const Format& to : {Format{DType::kUInt8, 12}, Format{DType::kInt8, -100, 3}}) {
    Layer layer = make_map(external(make_operand(shape, {DType::kInt8, 5}, kChannelsLast)),
                           {make_operand(shape, to, kChannelsLast)});
    add_apply(layer, Fn::kMul, {0, add_apply(layer, Fn::kSigmoid, {0})});
    EXPECT_EQ(backend().candidates(layer, {}).tactics[0], "table");
    expect_right(layer);
  }
}

TEST_P(CpuMap, SumsAndGatesOfCodesTakeOnePass) {
  for (uint32_t seed = 0; seed < 80; ++seed) {
    Dice dice(seed);
    const Shape shape = {Dim::symbol("batch"), dice.channels(), dice.among({1, 3, 13}), dice.between(1, 9)};
    const std::vector<int> order = dice.one_in(4) ? dice.order(4) : kChannelsLast;
    const auto image = [&] { return random_input(dice, shape, dice.codes(), order); };
    Operand gate = dice.one_in(4) ? image() : external(make_operand(shape, dice.codes()));
    if (gate.external) gate.strides = {shape[1], 1, 0, 0};
    const bool gate_first = dice.one_in(3);
    Layer layer = make_map(gate_first ? gate : image(), {external(make_operand(shape, dice.codes(), order))});
    const auto either_way = [&](Fn fn, int a, int b) {
      return dice.one_in(2) ? add_apply(layer, fn, {a, b}) : add_apply(layer, fn, {b, a});
    };
    const int loaded = add_load(layer, gate_first ? image() : gate);
    const bool multiplies = !dice.one_in(4);
    int result = either_way(multiplies ? Fn::kMul : Fn::kAdd, 0, loaded);
    if (multiplies && dice.one_in(2)) result = either_way(Fn::kAdd, result, gate_first ? loaded : 0);
    if (multiplies && dice.one_in(2)) {
      result = either_way(Fn::kAdd, result, add_load(layer, image()));
      layer.inputs.back().last_use = !layer.inputs.back().external;
    }
    if (dice.one_in(3)) add_apply(layer, Fn::kClip, {result}, 0, 2);
    layer.outputs[0].inverse_scale *= 0.3f;
    EXPECT_EQ(expect_right(layer, {.seed = seed}), std::vector<std::string>{"sum"});
    layer.outputs[0].inverse_scale = 1e12f;
    if (seed % 8 == 0) expect_right(layer, {.seed = seed});
  }
}

}  // namespace
}  // namespace octavo::testing
