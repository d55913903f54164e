// The structure of transformers' plans, and which of their tensors are FP16.
#include <gmock/gmock.h>

#include "plan/plan.h"
#include "plan/timing_cache.h"
#include "rewrite/rewrite.h"
#include "support/reference_backend.h"
#include "support/tokens.h"

namespace octavo::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class TransformerPlan : public ::testing::Test {
 protected:
  static constexpr int kWidth = 32;

  ValueId ids() { return g.graph.add_input("ids", DType::kInt64, {batch, length}); }
  ValueId tokens() { return g.input("x", {batch, length, kWidth}); }
  ValueId add(ValueId a, ValueId b) { return g.op("Add", "add", {a, b}); }
  ValueId embed(ValueId indices) { return g.op("Gather", "embed", {g.floats({10, kWidth}), indices}); }
  ValueId times(ValueId x, float gain) {
    return g.op("MatMul", "wide", {x, g.floats({kWidth, kWidth}, gain, 1)});
  }

  ValueId attention(ValueId keyed, ValueId x, bool rounds = false) {
    const auto heads = [&](const char* name, ValueId from, float scale) {
      const ValueId y = g.split_heads(g.linear(name, from, kWidth), 2);
      return rounds ? g.round(y, scale) : y;
    };
    const ValueId query = heads("query", keyed, 0.5f), key = heads("key", keyed, 0.25f);
    return g.linear("out", g.attend(query, key, heads("value", x, 0.125f)), kWidth);
  }

  // Keeps the layers that are no views, and returns their kinds.
  std::vector<std::string> plan_for(const std::vector<ValueId>& outputs) {
    Graph graph = g.finish(outputs);
    simplify(graph);
    plan = make_plan(graph, *make_reference_backend(), {.float_type = Precision::kFp16});
    std::erase_if(plan.layers, [](const Layer& layer) { return layer.as<Alias>() != nullptr; });
    std::vector<std::string> kinds;
    for (const Layer& layer : plan.layers) kinds.push_back(kind_of(layer));
    return kinds;
  }

  std::vector<DType> stores(size_t layer) const {
    std::vector<DType> types;
    for (const Operand& output : plan.layers[layer].outputs) types.push_back(output.dtype);
    return types;
  }

  const Dim batch = Dim::symbol("batch"), length = Dim::symbol("length");
  TokenBuilder g;
  Plan plan;
};

TEST_F(TransformerPlan, AnEncoderLayerIsSevenKernels) {
  g.quantized = true;
  const auto smooth = [&](ValueId x) { return g.op("Mul", "smooth", {x, g.floats({kWidth})}); };
  ValueId x = g.norm("first", embed(ids()));
  const ValueId smoothed = smooth(x);
  x = g.norm("second", add(attention(smoothed, smoothed), x));
  const ValueId up = g.op("Gelu", "gelu", {g.linear("up", smooth(x), 64)});
  ASSERT_THAT(plan_for({g.norm("third", add(g.linear("down", up, kWidth), x))}),
              ElementsAre("gather", "norm", "gemm", "attention", "gemm", "norm", "gemm", "gemm", "norm"));
  EXPECT_EQ(plan.layers[0].inputs[1].name, "ids");
  EXPECT_TRUE(plan.layers[0].inputs[0].constant);
  EXPECT_THAT(stores(1), ElementsAre(DType::kFloat16, DType::kInt8));
  EXPECT_LT(value_stored_by(plan.layers[1], 0), value_stored_by(plan.layers[1], 1));
  EXPECT_EQ(plan.layers[1].outputs[0].storage, plan.layers[1].inputs[0].storage);
  EXPECT_EQ(plan.layers[2].as<Product>()->filters(), 3 * kWidth);
  EXPECT_THAT(stores(3), ElementsAre(DType::kInt8));
  EXPECT_THAT(stores(4), ElementsAre(DType::kFloat16));
  EXPECT_THAT(stores(7), ElementsAre(DType::kFloat16));
}

TEST_F(TransformerPlan, RoundedQueriesKeysAndValuesAreStoredByOneProduct) {
  g.quantized = true;
  const ValueId x = g.norm("norm", tokens());
  EXPECT_THAT(plan_for({attention(x, x, true)}), ElementsAre("norm", "gemm", "attention", "gemm"));
}

TEST_F(TransformerPlan, ANormStoresItsResultWithAndWithoutPositions) {
  const ValueId y = g.norm("norm", tokens());
  const ValueId placed = add(y, g.input("positions", {1, length, kWidth}));
  ASSERT_THAT(plan_for({y, g.norm("next", add(attention(placed, y), y))}),
              ElementsAre("norm", "gemm", "gemm", "attention", "gemm", "norm"));
  EXPECT_THAT(stores(0), ElementsAre(DType::kFloat16, DType::kFloat16, DType::kFloat32));
}

TEST_F(TransformerPlan, AClassTokenAndPositionsAreOnePass) {
  const ValueId image = g.input("x", {batch, 3, 4, 4});
  const ValueId patches =
      g.op("Reshape", "flat", {g.conv("patch", image, kWidth), g.integers({0, kWidth, 16})});
  const ValueId count = g.op("Unsqueeze", "count", {g.size(image, 0), g.integers({0})});
  const ValueId sizes = g.op("Concat", "sizes", {count, g.integers({1, 1})}, {{{"axis", int64_t{0}}}});
  const ValueId token = g.op("Expand", "token", {g.floats({1, 1, kWidth}), sizes});
  const ValueId all =
      g.op("Concat", "all", {token, g.transpose(patches, {0, 2, 1})}, {{{"axis", int64_t{1}}}});
  ASSERT_THAT(plan_for({g.norm("norm", add(all, g.floats({1, 17, kWidth})))}),
              ElementsAre("conv", "gather", "norm"));
  EXPECT_THAT(stores(1), ElementsAre(DType::kFloat16));
}

TEST_F(TransformerPlan, QuantizingTheTrunkLeavesTheTransformerAlone) {
  const auto layers_after_trunk = [&](bool quantized) {
    g = TokenBuilder();
    g.quantized = quantized;
    const ValueId image = g.input("x", {batch, 16, 4, 4});
    const ValueId features = g.conv("trunk", quantized ? g.round(image) : image, kWidth);
    g.quantized = false;
    g.random.seed(1);
    const ValueId x =
        g.transpose(g.op("Reshape", "flat", {features, g.integers({0, kWidth, 16})}), {0, 2, 1});
    plan_for({g.norm("norm", add(attention(x, x), x))});
    std::vector<std::string> keys;
    for (const Layer& layer : std::span(plan.layers).subspan(2))
      keys.push_back(layer.name + timing_key(layer, plan.typical, *make_reference_backend()));
    return keys;
  };
  const std::vector<std::string> plain = layers_after_trunk(false);
  EXPECT_EQ(plain.size(), 4U);
  EXPECT_EQ(layers_after_trunk(true), plain);
}

TEST_F(TransformerPlan, IntegersStayOnTheDeviceOnlyIfFp32HoldsThem) {
  const ValueId given = ids();
  const ValueId real = g.cast_to(g.op("Less", "real", {given, g.integer(5)}), DType::kInt64);
  const ValueId positions = add(g.op("CumSum", "count", {real, g.integer(1)}), g.integer(1));
  EXPECT_THAT(
      plan_for({positions, add(given, g.integer(1)), g.op("Equal", "large", {given, g.integer(1 << 24)})}),
      ElementsAre("map", "reduce", "host", "host"));
  EXPECT_THAT(
      [&] {
        bind_shapes(plan, {{"ids", {1, 1 << 24}}});
      },
      ThrowsMessage<InputError>(HasSubstr("in 'ids'")));
}

TEST_F(TransformerPlan, WhatFollowsFromShapesIsBoundAndNoLayer) {
  const ValueId x = tokens();
  const ValueId positions = g.op("Range", "range", {g.integer(0), g.size(x, 1), g.integer(1)});
  const ValueId filled = g.op("ConstantOfShape", "filled", {g.op("Shape", "shape", {x})});
  ASSERT_THAT(plan_for({g.op("Max", "max", {add(x, g.op("Sin", "sine", {embed(positions)})), filled})}),
              ElementsAre("map"));
  const Storage& sines = plan.storages[plan.layers[0].inputs[1].storage];
  ASSERT_EQ(sines.kind, Storage::Kind::kBound);
  EXPECT_EQ(sines.compute({{"batch", 2}, {"length", 3}}).shape(), (Extents{3, kWidth}));
}

TEST_F(TransformerPlan, AResidualStreamIsFp16UntilItsBoundIsNot) {
  const ValueId first = embed(ids()), second = add(times(g.norm("a", first), 1), first);
  const ValueId third = add(times(g.norm("b", second), 4096), second);
  ASSERT_THAT(plan_for({g.norm("c", third)}), ElementsAre("gather", "norm", "gemm", "norm", "gemm", "norm"));
  EXPECT_THAT(stores(2), ElementsAre(DType::kFloat16));
  EXPECT_THAT(stores(4), ElementsAre(DType::kFloat32));
  EXPECT_THAT(plan.layers[4].why, HasSubstr("may not fit fp16"));
}

TEST_F(TransformerPlan, AProductOfTheCallersInputHasNoBound) {
  ASSERT_THAT(plan_for({g.norm("norm", times(tokens(), 1))}), ElementsAre("reformat", "gemm", "norm"));
  EXPECT_THAT(stores(1), ElementsAre(DType::kFloat32));
}

TEST_F(TransformerPlan, WhatIsLikelyToOverflowIsMultipliedInFp32) {
  const ValueId large = times(g.norm("norm", tokens()), 8192), heads = g.split_heads(large, 2);
  ASSERT_THAT(plan_for({times(g.attend(heads, heads, heads), 1)}),
              ElementsAre("norm", "gemm", "attention", "gemm"));
  EXPECT_EQ(plan.layers[1].precision, Precision::kFp16);
  for (const size_t layer : {1, 2}) {
    EXPECT_THAT(stores(layer), ElementsAre(DType::kFloat32));
    EXPECT_EQ(plan.layers[layer + 1].precision, Precision::kFp32);
    EXPECT_THAT(plan.layers[layer + 1].why, HasSubstr("likely to overflow fp16"));
  }
}

}  // namespace
}  // namespace octavo::testing
