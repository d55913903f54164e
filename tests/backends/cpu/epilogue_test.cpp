// The steps and stores that follow a dense product.
#include "backends/cpu/levels.h"
#include "support/formats.h"

namespace octavo::testing {
namespace {

using CpuEpilogue = AtEveryLevel;

constexpr Format kStores[] = {
    {}, {DType::kUInt8, 77, 3}, {DType::kInt8, -9}, {DType::kFloat32, 0, 1}, {DType::kFloat16}};

TEST_P(CpuEpilogue, EveryLinearForm) {
  std::vector<std::optional<Format>> residuals(std::begin(kStores), std::end(kStores));
  residuals.emplace_back();
  for (const Format& input : {Format{}, Format{DType::kInt8, 3}, kFloat})
    for (const Format& output : kStores)
      for (const auto& residual : residuals)
        for (const auto& [low, high] :
             {std::pair{-INFINITY, INFINITY}, {0.0f, INFINITY}, {0.0f, 0.9f}, {-0.4f, 0.31f}})
          expect_right({.height = 3,
                        .width = 2,
                        .channels = 8,
                        .filters = 43,
                        .input = input,
                        .outputs = {output},
                        .residual = residual,
                        .low = low,
                        .high = high,
                        .folded = low != 0 || high > 1});
}

TEST_P(CpuEpilogue, EveryWidthOfStore) {
  for (int filters = 1; filters <= 66; ++filters)
    for (const Format& format : {Format{}, Format{DType::kInt8, 4, 1}, kFloat})
      expect_right({.height = 3, .channels = 8, .filters = filters, .outputs = {format}, .residual = format});
}

TEST_P(CpuEpilogue, ResultsBeyondAnyInteger) {
  for (const float extreme : {1e4f, -1e12f, 3e38f, INFINITY, NAN}) {
    for (const Format& output : kStores) {
      Layer layer = product({.height = 4, .outputs = {output}, .low = 0.5f, .high = 2});
      std::get<Product>(layer.main).scale[3] = extreme;
      std::get<Product>(layer.main).bias[5] = extreme;
      expect_right(layer);
    }
  }
}

TEST_P(CpuEpilogue, AClipWhoseBoundsAreCrossed) {
  for (const Format& output : kStores)
    expect_right({.height = 4, .outputs = {output}, .low = 0.5f, .high = -0.5f});
}

TEST_P(CpuEpilogue, TwoStoresOfSums) {
  expect_right({.height = 9, .filters = 21, .outputs = {{DType::kInt32}, {DType::kInt32, 0, 5}}});
}

// Winograd and transposed convolutions finish their pixels out of order.
TEST_P(CpuEpilogue, AnyStepsInAnyOrderOfPixels) {
  for (const Format& input : {Format{}, kFloat}) {
    for (const bool transposed : {false, true}) {
      for (const int filters : {1, 16, 75}) {
        ProductSpec spec{.height = 6,
                         .width = 7,
                         .channels = 12,
                         .filters = filters,
                         .window = square_window(3, transposed ? 2 : 1),
                         .transposed = transposed,
                         .input = input,
                         .residual = Format{}};
        expect_right(spec);
        spec.outputs = {{DType::kInt8, 5}, kFloat};
        Layer layer = product(spec);
        const int sloped = add_apply(layer, Fn::kPRelu, {1, add_load(layer, make_channel_vector(layer))});
        add_apply(layer, Fn::kHardSwish, {sloped});
        expect_right(layer);
      }
    }
  }
}

TEST_P(CpuEpilogue, Activations) {
  for (const Format& input : {Format{DType::kUInt8, 9}, kFloat}) {
    for (const Format& output : {Format{DType::kUInt8, 12}, kFloat}) {
      const ProductSpec spec{
          .height = 9, .width = 9, .filters = 72, .input = input, .outputs = {output}, .folded = false};
      for (const Fn fn :
           {Fn::kLeakyRelu, Fn::kHardSigmoid, Fn::kHardSwish, Fn::kSigmoid, Fn::kGelu, Fn::kGeluTanh}) {
        Layer layer = product(spec);
        add_apply(layer, fn, {0}, 0.2f, 0.5f);
        expect_right(layer);
      }
      Layer silu = product(spec);
      add_apply(silu, Fn::kMul, {0, add_apply(silu, Fn::kSigmoid, {0})});
      expect_right(silu);
    }
  }
}

// Gains that are huge or not numbers must leave the single pass.
TEST_P(CpuEpilogue, AnActivationAndAGainForEachChannel) {
  constexpr int kFilters = 75;
  for (const Fn fn : {Fn::kLeakyRelu, Fn::kHardSwish, Fn::kGelu, Fn::kGeluTanh}) {
    for (const float extreme : {0.0f, -3.0f, 1e12f, INFINITY, NAN}) {
      Layer layer = product({.height = 9,
                             .filters = kFilters,
                             .matrix = true,
                             .outputs = {{DType::kUInt8, 90}},
                             .folded = false});
      const int activated = add_apply(layer, fn, {0}, 0.2f);
      add_apply(layer, Fn::kMul, {activated, add_load(layer, make_channel_vector(layer))});
      layer.inputs.back().external = true;
      std::vector<float> gains(9 * kFilters);
      for (size_t i = 0; i < gains.size(); ++i) gains[i] = 0.02f * static_cast<float>(i % kFilters);
      for (size_t i = kFilters - 1; i < gains.size(); i += kFilters) gains[i] = extreme;
      // A GELU far below 0 is all rounding error, which a huge gain would show.
      std::get<Product>(layer.main).bias[kFilters - 1] = 20;
      expect_right(layer, {.batches = {1}, .given = {{1, float_tensor({9, kFilters}, gains)}}});
    }
  }
}

// Each filter's result is its bias, and these sweep the range with codes as fine as the single pass takes.
TEST_P(CpuEpilogue, TheQuickGeluIsGoodToAFractionOfACode) {
  constexpr int kFilters = 4000;
  for (const Fn fn : {Fn::kGelu, Fn::kGeluTanh}) {
    Layer layer = product({.channels = 4,
                           .filters = kFilters,
                           .matrix = true,
                           .outputs = {{DType::kUInt8, 171}},
                           .folded = false});
    auto& main = std::get<Product>(layer.main);
    for (int i = 0; i < kFilters; ++i)
      main.scale[i] = 0, main.bias[i] = 0.1f - 0.0015f * static_cast<float>(i);
    layer.outputs[0].inverse_scale = 1000;
    add_apply(layer, fn, {0});
    expect_right(layer);
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuEpilogue, every_level(), level_name);

}  // namespace
}  // namespace octavo::testing
