#include "backends/cpu/direct/dice.h"
#include "backends/cpu/levels.h"

namespace octavo::testing {
namespace {

ProductSpec random_spec(Dice& dice, const Format& input) {
  ProductSpec spec{.window = dice.window(5), .input = input};
  spec.channels = spec.filters = spec.groups = std::max(2, dice.channels());
  spec.height = dice.extent(spec.window, 0, 6);
  spec.width = dice.extent(spec.window, 1, 11);
  spec.weight_zero = dice.one_in(4);
  spec.runtime_zero_point = is_8bit(input.dtype) && dice.one_in(5);
  spec.weights = dice.among({Fill::kRandom, Fill::kExtremes});
  return spec;
}

class CpuDepthwise : public AtEveryLevel {
 protected:
  void expect_depthwise_right(Dice& dice, Layer layer, uint32_t seed) {
    layer.inputs[0].external = dice.one_in(2);
    layer.outputs[0].external = true;
    EXPECT_TRUE(backend().candidates(layer, {{"batch", 1}}).tactics.at(0).starts_with("depthwise"));
    expect_right(layer, {.fill = dice.among({Fill::kRandom, Fill::kExtremes}), .seed = seed});
  }
};
INSTANTIATE_TEST_SUITE_P(, CpuDepthwise, every_level(), level_name);

TEST_P(CpuDepthwise, SumsAreExact) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    ProductSpec spec = random_spec(dice, dice.codes());
    spec.outputs = {{DType::kInt32}};
    expect_depthwise_right(dice, make_product(spec, backend()), seed);
  }
}

TEST_P(CpuDepthwise, FinishesWithAnySteps) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    ProductSpec spec = random_spec(dice, dice.stored());
    spec.outputs = {dice.stored()};
    if (dice.one_in(6)) spec.outputs.push_back(dice.stored());
    if (dice.one_in(5)) spec.residual = dice.stored();
    const int activation = dice.between(0, 5);
    spec.folded = activation < 2;
    if (activation == 1 || activation == 2)
      spec.low = dice.among({0.0f, -0.4f}), spec.high = dice.among({INFINITY, 0.9f});
    Layer layer = make_product(spec, backend());
    const int result = static_cast<int>(layer.steps.size());
    if (activation == 3) add_apply(layer, Fn::kHardSwish, {result});
    if (activation == 4) add_apply(layer, Fn::kPRelu, {result, add_load(layer, make_channel_vector(layer))});
    if (activation == 5) add_apply(layer, Fn::kMul, {add_apply(layer, Fn::kSigmoid, {result}), result});
    expect_depthwise_right(dice, layer, seed);
  }
}

// A zero point can take a weight beyond INT8, where a product of bytes no longer serves.
TEST_P(CpuDepthwise, ThreeByThreeWithWeightsAtTheEdgeOfAByte) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    Dice dice(seed);
    ProductSpec spec{
        .height = dice.between(1, 5), .width = dice.between(1, 9), .channels = 32, .filters = 32};
    spec.groups = spec.channels;
    spec.window = square_window(3, 1 + seed % 2);
    spec.input = dice.format(seed / 2 % 2 == 0 ? DType::kUInt8 : DType::kInt8);
    spec.outputs = {dice.format(DType::kFloat32)};
    spec.weights = Fill::kExtremes;
    Layer layer = make_product(spec, backend());
    std::vector<int32_t>& zeros = std::get<Product>(layer.main).weight_zero;
    zeros.resize(spec.filters);
    zeros[dice.between(0, spec.filters - 1)] = dice.among({-1, 1});
    expect_depthwise_right(dice, layer, seed);
  }
}

// What mobile networks are made of, and the one case that goes by quads where there is VNNI.
TEST_P(CpuDepthwise, ThreeByThreeFromCodesToCodes) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    ProductSpec spec{.height = dice.between(1, 9),
                     .width = dice.between(1, 9),
                     .window = square_window(3),
                     .input = dice.codes()};
    spec.channels = spec.filters = spec.groups = dice.among({33, 64, 96, 144});
    spec.window.stride = {dice.between(1, 2), dice.between(1, 2)};
    spec.runtime_zero_point = dice.one_in(4);
    spec.weights = dice.among({Fill::kRandom, Fill::kExtremes});
    spec.outputs = {dice.one_in(2) ? Format{} : dice.codes()};
    spec.folded = dice.one_in(2);
    const bool hard_swish = !spec.folded && dice.one_in(2);
    if (!hard_swish) spec.low = dice.among({-INFINITY, 0.0f, 0.2f}), spec.high = dice.among({INFINITY, 0.9f});
    Layer layer = make_product(spec, backend());
    if (hard_swish) add_apply(layer, Fn::kHardSwish, {0});
    expect_depthwise_right(dice, layer, seed);
  }
}

// Gains that are huge or not numbers must leave the single pass.
TEST_P(CpuDepthwise, HardSwishAndAGainForEachChannel) {
  for (uint32_t seed = 0; seed < 30; ++seed) {
    Dice dice(seed);
    ProductSpec spec = random_spec(dice, dice.codes());
    spec.outputs = {dice.codes()}, spec.folded = false;
    Layer layer = make_product(spec, backend());
    const int activated = add_apply(layer, Fn::kHardSwish, {0});
    add_apply(layer, Fn::kMul, {activated, add_load(layer, make_channel_vector(layer))});
    layer.inputs.back().external = true;
    const Extents shape = view_of(layer.outputs[0], {{"batch", 1}}).shape;
    std::vector<float> gains;
    for (int c = 0; c < spec.channels; ++c) {
      const float gain = c == 1 ? dice.among({-2.0f, 0.0f, 1e12f, NAN}) : 0.1f * static_cast<float>(c % 23);
      gains.insert(gains.end(), shape[2] * shape[3], gain);
    }
    const int input = static_cast<int>(layer.inputs.size()) - 1;
    expect_right(layer, {.batches = {1}, .given = {{input, float_tensor(shape, gains)}}, .seed = seed});
  }
}

TEST_P(CpuDepthwise, ImagesOfManyBlocks) {
  for (uint32_t seed = 0; seed < 16; ++seed) {
    Dice dice(seed);
    ProductSpec spec{.height = 13,
                     .width = 141,
                     .channels = 5,
                     .filters = 5,
                     .window = dice.window(3),
                     .groups = 5,
                     .input = dice.stored()};
    if (seed % 2 == 0) spec.residual = dice.codes();
    expect_depthwise_right(dice, make_product(spec, backend()), seed);
  }
}

TEST_P(CpuDepthwise, SaturatesResultsBeyondInt32) {
  ProductSpec spec{
      .height = 4, .width = 5, .channels = 20, .filters = 20, .window = square_window(3), .groups = 20};
  Layer layer = make_product(spec, backend());
  for (const float scale : {1e2f, 1e30f, NAN}) {
    std::get<Product>(layer.main).scale[3] = scale;
    expect_right(layer);
  }
}

}  // namespace
}  // namespace octavo::testing
