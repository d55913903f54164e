// Masks at their smallest shape, Gathers that are views, and products without Reshapes around them.
#include <gtest/gtest.h>

#include "ops/evaluate.h"
#include "rewritten.h"
#include "speller.h"

namespace octavo::testing {
namespace {

using Names = std::vector<std::string>;

Shape shape_of(const Rewritten& result, std::string_view op_name) {
  return result.graph.value(result.all(op_name).at(0)->output()).shape;
}

// mask[b, k] at [batch, 1, 1, keys], as each of PyTorch's exporters indexes it.
ValueId index_mask(Speller& g, ValueId mask, bool flattened) {
  const ValueId rows = g.unsqueeze(g.range(g.integer(0), g.size(mask, 0)), {1, 2, 3});
  const ValueId columns = g.unsqueeze(g.range(g.integer(0), g.size(mask, 1)), {0, 1, 2});
  if (flattened) {
    const ValueId places = g.add(columns, g.mul(rows, g.size(mask, 1)));
    const ValueId taken = g.node("Gather", {g.node("Flatten", {mask}, {{{"axis", int64_t{2}}}}), places});
    return g.node("Reshape", {g.node("Reshape", {taken, g.integers({-1})}), g.node("Shape", {places})});
  }
  const ValueId both = g.node("Shape", {g.node("Max", {rows, columns})});
  const auto coordinate = [&](ValueId x) { return g.unsqueeze(g.node("Expand", {x, both}), {-1}); };
  return g.node("GatherND", {mask, g.concat({coordinate(rows), coordinate(columns)}, -1)});
}

TEST(SmallMasks, APaddingMaskStaysOneRowForEachSample) {
  for (const bool flattened : {false, true}) {
    for (const Shape& sizes : {Shape{kBatch, kQueries, kKeys}, Shape{3, 4, 5}}) {
      Speller g;
      const ValueId scores = g.input("scores", {sizes[0], 2, sizes[1], sizes[2]});
      const ValueId queries = g.unsqueeze(g.range(g.integer(0), g.size(scores, 2)), {0, 1, 3});
      const ValueId seen = g.either_way("And", g.node("GreaterOrEqual", {queries, g.integer(0)}),
                                        index_mask(g, g.flags("mask", {sizes[0], sizes[2]}), flattened));
      const ValueId bias = g.node("Where", {seen, g.scalar(0), g.scalar(-64)});
      const Rewritten result = rewritten(g.finish({g.add(scores, bias)}));
      ASSERT_EQ(result.arithmetic(), (Names{"Greater", "Where", "Add"}));
      EXPECT_EQ(product(shape_of(result, "Where")), sizes[0] * sizes[2]);
    }
  }
}

TEST(SmallMasks, ExpandMovesBelowArithmeticViewsAndSlices) {
  Speller g;
  const ValueId scores = g.input("scores", {kBatch, 2, kQueries, 3});
  const ValueId mask = g.unsqueeze(g.flags("mask", {kBatch, 5}), {1});
  const ValueId wide = g.node("Expand", {mask, g.sizes({g.integer(1), g.size(scores, 2), g.integer(1)})});
  const ValueId bias =
      g.times(g.node("Sub", {g.scalar(1), g.cast_to(g.unsqueeze(wide, {1}), DType::kFloat32)}), -64);
  const ValueId cut = g.node("Slice", {bias, g.integers({1}), g.integers({4}), g.integers({3})});
  const Rewritten result = rewritten(g.finish({g.add(scores, cut)}));
  EXPECT_TRUE(result.all("Expand").empty());
  EXPECT_EQ(shape_of(result, "Slice"), (Shape{kBatch, 1, 1, 3}));
}

TEST(SmallMasks, AnOutputKeepsItsShape) {
  Speller g;
  const ValueId x = g.input("x", {kBatch, 1}), like = g.input("like", {kKeys});
  const ValueId zeros = g.node("ConstantOfShape", {g.node("Shape", {like})});
  const Rewritten result = rewritten(g.finish({g.node("Exp", {g.add(x, zeros)})}));
  EXPECT_EQ(result.arithmetic(), Names{"Exp"});
  EXPECT_EQ(shape_of(result, "Exp"), (Shape{kBatch, 1}));
}

TEST(SmallMasks, OnlyAComparisonThatNeverChangesIsDecided) {
  for (const int64_t bound : {-1, 0, 1}) {
    for (const char* name : {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}) {
      Speller g;
      const ValueId x = g.input("x", {kKeys});
      const ValueId test = g.node(name, {g.range(g.integer(0), g.size(x, 0)), g.integer(bound)});
      const bool strict = std::string_view(name) == "Less" || std::string_view(name) == "GreaterOrEqual";
      const Rewritten result =
          rewritten(g.finish({g.node("Neg", {g.node("Where", {test, x, g.scalar(7)})})}));
      EXPECT_EQ(result.all(name).empty(), bound < (strict ? 1 : 0)) << name << " " << bound;
    }
  }
}

TEST(GatherAsView, TakesAConstantIndexFromEitherEnd) {
  for (const int64_t index : {0, 2, -1}) {
    Speller g;
    const ValueId y =
        g.node("Gather", {g.input("x", {kBatch, 3, 4}), g.integer(index)}, {{{"axis", int64_t{1}}}});
    EXPECT_EQ(rewritten(g.finish({y})).operators, (Names{"Slice", "Squeeze"}));
  }
}

TEST(GatherAsView, SlicesPositionEmbeddings) {
  for (const bool with_past : {false, true}) {
    Speller g;
    const ValueId x = g.input("x", {kBatch, kQueries, 4}), past = g.input("earlier", {Dim::symbol("past")});
    const ValueId arange = g.graph.add_constant("arange", integer_tensor({1, 6}, {0, 1, 2, 3, 4, 5}));
    const ValueId places =
        with_past ? g.add(g.range(g.integer(0), g.size(x, 1)), g.size(past, 0))
                  : g.node("Slice", {arange, g.integers({0}), g.sizes({g.size(x, 1)}), g.integers({1})});
    EXPECT_EQ(rewritten(g.finish({g.add(x, g.node("Gather", {g.floats({8, 4}), places}))})).arithmetic(),
              Names{"Add"});
  }
}

TEST(GatherAsView, StillRefusesPositionsBeyondTheTable) {
  Speller g;
  const ValueId x = g.input("x", {kQueries, 4});
  const ValueId rows = g.node("Gather", {g.floats({4, 4}), g.range(g.integer(0), g.size(x, 0))});
  const Graph graph = rewritten(g.finish({g.add(x, rows)})).graph;
  EXPECT_THROW(evaluate_graph(graph, random_inputs(graph, {{"queries", 5}})), InputError);
}

TEST(GatherAsView, LeavesUnevenIndicesAndAnAxisThatMayBeEmpty) {
  Speller g;
  const ValueId x = g.input("x", {kKeys, 4});
  const ValueId uneven = g.node("Gather", {x, g.integers({0, 1, 3})}, {{{"axis", int64_t{1}}}});
  EXPECT_EQ(rewritten(g.finish({uneven, g.node("Gather", {x, g.integer(0)})})).operators,
            (Names{"Gather", "Gather"}));
}

TEST(QuantizedTable, IsDequantizedAfterTheGather) {
  Speller g;
  const ValueId codes = g.graph.add_constant("codes", integer_tensor({2, 2}, {1, -2, 3, 4}, DType::kInt8));
  const ValueId ids = g.cast_to(g.flags("ids", {kKeys}), DType::kInt64);
  const ValueId y = g.node("Gather", {g.node("DequantizeLinear", {codes, g.scalar(0.5f)}), ids});
  EXPECT_EQ(rewritten(g.finish({y})).operators, (Names{"Greater", "Cast", "Gather", "DequantizeLinear"}));
}

TEST(FlattenedProduct, MeetsItsResidual) {
  for (const bool quantized : {false, true}) {
    for (const int64_t transposed : {0, 1}) {
      Speller g;
      g.quantized = quantized;
      const ValueId x = g.input("x", {kBatch, kQueries, 4});
      const ValueId rows = g.node("Reshape", {x, g.integers({-1, 4})});
      const ValueId y =
          g.op("Gemm", "gemm", {rows, g.weights({4, 4}, transposed != 0 ? 0 : 1), g.floats({4})},
               {{{"transB", transposed}}});
      Rewritten result = rewritten(g.finish({g.add(g.node("Reshape", {y, g.node("Shape", {x})}), x)}));
      std::erase(result.operators, "DequantizeLinear");
      ASSERT_EQ(result.operators, (Names{"MatMul", "Add", "Add"}));
      EXPECT_EQ(result.all("MatMul")[0]->name, "gemm");
    }
  }
}

TEST(FlattenedProduct, StaysWhereTheReshapeCutsItsColumns) {
  Speller g;
  const ValueId y = g.node("Gemm", {g.input("x", {kBatch, 4}), g.weights({4, 6}, 1)});
  EXPECT_EQ(rewritten(g.finish({g.node("Reshape", {y, g.integers({-1, 2, 3})})})).operators,
            (Names{"Gemm", "Reshape"}));
}

TEST(Sizes, AreTakenFromTheInputs) {
  Speller g;
  const ValueId x = g.input("x", {kBatch, kQueries}), more = g.input("more", {kBatch, kKeys});
  const ValueId joined = g.node("Flatten", {g.concat({x, more}, 1)}, {{{"axis", int64_t{0}}}});
  const Rewritten result =
      rewritten(g.finish({g.node("Shape", {g.concat({x, more}, 1)}), g.node("Shape", {joined})}));
  for (const Node* shape : result.all("Shape")) EXPECT_TRUE(result.graph.is_input(shape->input(0)));
}

}  // namespace
}  // namespace octavo::testing
