// Each test checks a rule's result, and that the outputs stay as the reference operators give them.
#include "rewrite/rewrite.h"

#include <gmock/gmock.h>

#include "base/arrays.h"
#include "rewritten.h"
#include "support/graphs.h"

namespace octavo::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

ValueId image(GraphBuilder& g) { return g.input("x", {Dim::symbol("batch"), 4, 5, 6}); }

ValueId batch_norm(GraphBuilder& g, ValueId x) {
  const Extents shape{g.extent(x, 1)};
  return g.op(
      "BatchNormalization", "bn",
      {x, g.floats(shape), g.floats(shape), g.floats(shape), g.op("Exp", "variance", {g.floats(shape)})});
}

TEST(Simplify, FoldsBatchNormIntoConvAndKeepsBothNames) {
  GraphBuilder g;
  const Rewritten result = rewritten(g.finish({batch_norm(g, g.conv("conv", image(g), 6))}));
  ASSERT_THAT(result.operators, ElementsAre("Conv"));
  EXPECT_THAT(result.graph.node(result.graph.order()[0]).notes.origins, ElementsAre("conv", "bn"));
}

TEST(Simplify, FoldsBatchNormIntoAGroupedConvTranspose) {
  GraphBuilder g;
  const ValueId y =
      g.op("ConvTranspose", "deconv", {image(g), g.weights({4, 3, 2, 2})}, {{{"group", int64_t{2}}}});
  EXPECT_THAT(rewritten(g.finish({batch_norm(g, y)})).operators, ElementsAre("ConvTranspose"));
}

TEST(Simplify, SaysWhyBatchNormStaysApart) {
  GraphBuilder g;
  const ValueId y = g.conv("conv", image(g), 6);
  const Rewritten result = rewritten(g.finish({y, batch_norm(g, y)}));
  EXPECT_THAT(result.operators, ElementsAre("Conv", "Mul", "Add"));
  EXPECT_THAT(result.log, Contains(HasSubstr("others read the unscaled result")));
}

TEST(Simplify, FoldsEveryAttributeOfGemm) {
  GraphBuilder g;
  const ValueId y = g.op("Gemm", "gemm", {g.input("x", {5, 3}), g.floats({5, 4}), g.floats({1, 4})},
                         {{{"alpha", 0.5f}, {"beta", 3.0f}, {"transA", int64_t{1}}}});
  EXPECT_THAT(rewritten(g.finish({y})).operators, ElementsAre("Transpose", "Gemm"));
}

TEST(Simplify, PutsQuantizedWeightsSecond) {
  GraphBuilder g;
  g.quantized = true;
  const Rewritten result = rewritten(g.finish({g.op("MatMul", "matmul", {g.weights({7, 5}), image(g)})}));
  EXPECT_THAT(result.operators, ElementsAre("Transpose", "DequantizeLinear", "MatMul", "Transpose"));
}

TEST(Simplify, WidensAChainOfOneDimensionalConvolutionsOnce) {
  GraphBuilder g;
  ValueId x = g.input("x", {Dim::symbol("batch"), 4, 9});
  for (int i = 0; i < 2; ++i)
    x = g.op("Relu", "relu",
             {batch_norm(g, g.op("Conv", "conv", {x, g.weights({4, 4, 3})},
                                 {{{"pads", Extents{2, 0}}, {"strides", Extents{2}}}}))});
  EXPECT_THAT(rewritten(g.finish({x})).operators,
              ElementsAre("Unsqueeze", "Conv", "Relu", "Conv", "Relu", "Squeeze"));
}

TEST(Simplify, CancelsTheTransposesOfAChannelsLastModel) {
  GraphBuilder g;
  ValueId x = g.input("x", {1, 5, 6, 4}), skip = kNone;
  for (int i = 0; i < 2; ++i) {
    x = g.conv("conv", g.op("Transpose", "nchw", {x}, {{{"perm", Extents{0, 3, 1, 2}}}}), 4);
    x = g.op("Add", "bias",
             {g.op("Transpose", "nhwc", {x}, {{{"perm", Extents{0, 2, 3, 1}}}}), g.floats({4})});
    skip = x = g.op("Relu", "relu", {skip == kNone ? x : g.op("Add", "add", {x, skip})});
  }
  const ValueId mean = g.op("ReduceMean", "mean", {x, g.integers({1, 2})}, {{{"keepdims", int64_t{0}}}});
  EXPECT_THAT(rewritten(g.finish({mean})).operators, ElementsAre("Transpose", "Conv", "Relu", "Conv", "Add",
                                                                 "Relu", "GlobalAveragePool", "Flatten"));
}

TEST(Simplify, FoldsOnlyZeroPadsIntoConv) {
  for (const float fill : {0.0f, 1.0f}) {
    GraphBuilder g;
    const ValueId padded =
        g.op("Pad", "pad", {image(g), g.integers({0, 0, 1, 0, 0, 0, 2, 1}), g.scalar(fill)});
    EXPECT_EQ(rewritten(g.finish({g.conv("conv", padded, 3)})).operators.size(), fill == 0 ? 1U : 2U);
  }
}

TEST(Simplify, TransposesQuantizedWeightsWithTheirAxis) {
  GraphBuilder g;
  g.quantized = true;
  const ValueId weights =
      g.op("Transpose", "oihw", {g.weights({3, 2, 4, 5}, 3)}, {{{"perm", Extents{3, 2, 0, 1}}}});
  EXPECT_THAT(rewritten(g.finish({g.op("Conv", "conv", {image(g), weights})})).operators,
              ElementsAre("DequantizeLinear", "Conv"));
}

TEST(Simplify, ClipsBeforeQuantizing) {
  GraphBuilder g;
  const auto code = [&](int64_t value) {
    return g.graph.add_constant("code", integer_tensor({}, {value}, DType::kUInt8));
  };
  const ValueId codes = g.op("QuantizeLinear", "q", {image(g), g.scalar(0.03f), code(60)});
  EXPECT_THAT(rewritten(g.finish({g.op("Clip", "clip", {codes, code(9), code(127)})})).operators,
              ElementsAre("Clip", "QuantizeLinear"));
}

TEST(Simplify, MergesOnlyEqualRoundings) {
  GraphBuilder g;
  const ValueId x = image(g);
  const ValueId sum =
      g.op("Add", "a", {g.op("Add", "b", {g.round(x, 0.5f), g.round(x, 0.5f)}), g.round(x, 0.25f)});
  EXPECT_EQ(std::ranges::count(rewritten(g.finish({sum})).operators, "QuantizeLinear"), 2);
}

TEST(Simplify, RecognizesHardSwishButNotItsNeighbours) {
  for (const float divisor : {6.0f, 5.0f}) {
    GraphBuilder g;
    const ValueId x = image(g), ramp = g.op("Clip", "clip",
                                            {g.op("Add", "add", {x, g.scalar(3)}), g.scalar(0), g.scalar(6)});
    const ValueId y = g.op("Div", "div", {g.op("Mul", "mul", {ramp, x}), g.scalar(divisor)});
    EXPECT_EQ(rewritten(g.finish({y})).operators.size(), divisor == 6 ? 1U : 4U);
  }
}

TEST(Simplify, RejoinsSlicesOnlyInTheirOrder) {
  for (const bool swapped : {false, true}) {
    GraphBuilder g;
    const ValueId x = image(g);
    const auto half = [&](int64_t i) {
      return g.op("Slice", "slice", {x, g.integers({2 * i}), g.integers({2 * i + 2}), g.integers({1})});
    };
    const ValueId y = g.op("Concat", "concat", {x, half(swapped ? 1 : 0), half(swapped ? 0 : 1)},
                           {{{"axis", int64_t{-3}}}});
    EXPECT_EQ(rewritten(g.finish({y})).operators.size(), swapped ? 3U : 1U);
  }
}

TEST(Propagate, MovesQuantizeAboveWhatOnlySelects) {
  GraphBuilder g;
  const ValueId pooled =
      g.op("MaxPool", "pool", {g.op("Neg", "neg", {image(g)})}, {{{"kernel_shape", Extents{2, 2}}}});
  const ValueId padded = g.op("Pad", "pad", {pooled, g.integers({0, 0, 1, 0, 0, 0, 2, 1})});
  EXPECT_THAT(rewritten(g.finish({g.round(padded, 0.3f, 7)}), propagate_quantization).operators,
              ElementsAre("Neg", "QuantizeLinear", "MaxPool", "Pad", "DequantizeLinear"));
}

TEST(Propagate, MovesDequantizeBelowConcatOnlyWithOneScale) {
  for (const float scale : {0.5f, 0.25f}) {
    GraphBuilder g;
    const ValueId x = image(g);
    const ValueId y = g.op("Concat", "concat", {g.round(x, 0.5f), g.round(g.op("Neg", "neg", {x}), scale)},
                           {{{"axis", int64_t{1}}}});
    EXPECT_EQ(rewritten(g.finish({y}), propagate_quantization).operators.back(),
              scale == 0.5f ? "DequantizeLinear" : "Concat");
  }
}

TEST(Propagate, FoldsChannelScalesIntoDepthwiseWeightsIfTheZeroPointIsShared) {
  for (const int64_t last_zero : {3, -5}) {
    GraphBuilder g;
    g.quantized = true;
    const ValueId scales = g.graph.add_constant("scales", float_tensor({4}, {0.5f, 0.25f, 0.125f, 1}));
    const ValueId zeros =
        g.graph.add_constant("zeros", integer_tensor({4}, {3, 3, 3, last_zero}, DType::kInt8));
    const ValueId x = g.op("DequantizeLinear", "dq",
                           {g.op("QuantizeLinear", "q", {image(g), scales, zeros}), scales, zeros});
    const Rewritten result =
        rewritten(g.finish({g.conv("conv", x, 8, 3, {{{"group", int64_t{4}}}})}), propagate_quantization);
    EXPECT_EQ(std::ranges::count(result.operators, "Mul"), last_zero == 3 ? 0 : 1);
  }
}

TEST(Propagate, LeavesAnAverageBetweenItsRoundings) {
  GraphBuilder g;
  const ValueId pooled =
      g.op("AveragePool", "pool", {g.round(image(g))}, {{{"kernel_shape", Extents{2, 2}}}});
  EXPECT_THAT(rewritten(g.finish({g.round(pooled)}), propagate_quantization).log,
              Not(Contains(HasSubstr("rewrite: move"))));
}

}  // namespace
}  // namespace octavo::testing
