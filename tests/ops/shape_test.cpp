#include "ops/builder.h"
#include "ops/evaluate.h"

namespace octavo {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class ShapeRules : public testing::Test, public Builder {
 protected:
  const Dim batch = Dim::symbol("batch");
  const Dim height = Dim::symbol("height");
  const Attributes first_axis{{{"axis", int64_t{0}}}};

  std::string refusal(std::string_view op, const std::vector<ValueId>& inputs,
                      const Attributes& attributes = {}) {
    return refusal_of([&] { add(op, inputs, attributes); });
  }
};

TEST_F(ShapeRules, ASameSizeConvolutionKeepsFreeSizesAndAssumesNothing) {
  const ValueId y =
      add("Conv", {input({batch, 3, height, 8}), zeros({5, 3, 3, 3})}, {{{"pads", Extents{1, 1, 1, 1}}}});
  EXPECT_EQ(shape_of(y), "[batch, 5, height, 8]");
  EXPECT_TRUE(node_of(y).assumptions.empty());
}

TEST_F(ShapeRules, ReshapeFollowsSizesThroughShapeArithmetic) {
  const ValueId x = input({batch, 6, height});
  const ValueId first = add("Gather", {add("Shape", {x}), integers({0})});
  const ValueId sizes = add("Concat", {add("Mul", {first, integers({2})}), integers({-1})}, first_axis);
  const ValueId y = add("Reshape", {x, sizes});
  EXPECT_EQ(shape_of(y), "[2*batch, 3*height]");
  EXPECT_TRUE(node_of(y).assumptions.empty());
}

TEST_F(ShapeRules, AShapeThatComesAtRunTimeGivesFoundSizes) {
  EXPECT_EQ(shape_of(add("Reshape", {input({2, 3}), input({2}, DType::kInt64)})), "[found(n), found2(n)]");
}

TEST_F(ShapeRules, SlicingToTheEndKeepsAFreeSize) {
  EXPECT_EQ(shape_of(add("Slice", {input({batch, 6}), integers({0, -4}), integers({INT64_MAX, INT64_MAX})})),
            "[batch, 4]");
}

TEST_F(ShapeRules, AScaleThatIsAFractionGivesAnExactSize) {
  EXPECT_EQ(shape_of(add("Resize", {input({height * 6, batch}), kNone, reals({1.0F / 3, 2})})),
            "[2*height, 2*batch]");
}

TEST_F(ShapeRules, TwoFreeSizesThatMeetAreCheckedWhenTheyAreBound) {
  const ValueId a = input({batch});
  const ValueId b = input({height});
  graph.add_output(add("Add", {a, b}));
  const auto run = [&](int64_t length) {
    return evaluate_graph(graph, {{graph.value(a).name, Tensor(DType::kFloat32, {3})},
                                  {graph.value(b).name, Tensor(DType::kFloat32, {length})}});
  };
  EXPECT_EQ(run(3).at("y").shape(), Extents{3});
  EXPECT_THAT(refusal_of([&] { run(4); }), HasSubstr("Add 'n' needs its inputs to have one size"));
}

TEST_F(ShapeRules, RefusesWeightsThatDoNotFit) {
  const ValueId x = input({1, 8, 4, 4});
  const Attributes two_groups{{{"group", int64_t{2}}}};
  EXPECT_THAT(refusal("Conv", {x, zeros({4, 3, 1, 1})}, two_groups),
              AllOf(HasSubstr("Conv 'n'"), HasSubstr("8 is not 6")));
  EXPECT_THAT(refusal("Conv", {x, zeros({5, 4, 1, 1})}, two_groups),
              HasSubstr("do not divide into 2 groups"));
  EXPECT_THAT(refusal("Conv", {x, zeros({4, 8, 5, 5})}), HasSubstr("large enough"));
  EXPECT_THAT(refusal("Conv", {x, zeros({4, 8, 1, 1}), zeros({3})}), HasSubstr("3 is not 4"));
  EXPECT_THAT(refusal("Conv", {x, zeros({4, 8, 1, 1})}, {{{"strides", Extents{0, 1}}}}),
              HasSubstr("strides holds 0"));
  EXPECT_THAT(refusal("MatMul", {x, zeros({5, 2})}), HasSubstr("4 is not 5"));
}

TEST_F(ShapeRules, RefusesScalesThatDoNotFit) {
  const ValueId codes = zeros({12, 8}, DType::kInt8);
  EXPECT_THAT(refusal("DequantizeLinear", {codes, zeros({12})}),
              AllOf(HasSubstr("axis 1"), HasSubstr("12 is not 8")));
  EXPECT_THAT(refusal("DequantizeLinear", {codes, zeros({8}), zeros({}, DType::kInt8)}),
              HasSubstr("zero point"));
  EXPECT_THAT(refusal("DequantizeLinear", {codes, zeros({}), zeros({}, DType::kUInt8)}),
              HasSubstr("must be int8"));
  EXPECT_THAT(refusal("DequantizeLinear", {codes, reals({NAN})}), HasSubstr("holds nan"));
}

TEST_F(ShapeRules, RefusesImpossibleIndexing) {
  const ValueId x = input({2, 3});
  EXPECT_THAT(refusal("Reshape", {x, integers({4, -1})}), HasSubstr("to fit the shape [4, -1]"));
  EXPECT_THAT(refusal("Reshape", {x, integers({-1, -1})}), HasSubstr("to fit the shape"));
  EXPECT_THAT(refusal("Transpose", {x}, {{{"perm", Extents{1, 1}}}}), HasSubstr("perm"));
  EXPECT_THAT(refusal("Gather", {x, integers({2})}), HasSubstr("index 2"));
  EXPECT_THAT(refusal("Pad", {x, integers({0, -2, 0, -2})}), HasSubstr("crop"));
  EXPECT_THAT(refusal("Resize", {x, kNone, reals({1, -2})}), HasSubstr("scale -2"));
}

TEST_F(ShapeRules, QuantizingRoundsHalfToEvenAndSurvivesAZeroScale) {
  const ValueId x = input({2, 4});
  const ValueId zero_points = graph.add_constant("zero", integer_tensor({2}, {1, 7}, DType::kInt8));
  graph.add_output(add("QuantizeLinear", {x, reals({2, 0}), zero_points}, first_axis));
  const Batch outputs =
      evaluate_graph(graph, {{"x", float_tensor({2, 4}, {1, 3, -1e30F, NAN, 0, 5, -5, INFINITY})}});
  EXPECT_EQ(to_integers(outputs.at("y")), (Extents{1, 3, -128, 1, 7, 7, 7, 7}));
}

}  // namespace
}  // namespace octavo
