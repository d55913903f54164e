#include "ops/geometry.h"

#include "ops/builder.h"

namespace octavo {
namespace {

using testing::ElementsAre;

class Geometry : public testing::Test, public Builder {
 protected:
  const Dim length = Dim::symbol("length");
};

TEST_F(Geometry, AutoPadIsResolvedUnlessItDependsOnAFreeSize) {
  const auto window = [&](const Dim& size, int64_t stride) {
    const Attributes attributes{{{"auto_pad", std::string("SAME_UPPER")}, {"strides", Extents{stride}}}};
    return window_of(graph, node_of(add("Conv", {input({1, 1, size}), zeros({1, 1, 4})}, attributes)));
  };
  EXPECT_THAT(window(7, 2).value().pad_before, ElementsAre(1));
  EXPECT_THAT(window(7, 2).value().pad_after, ElementsAre(2));
  EXPECT_THAT(window(length, 1).value().pad_after, ElementsAre(2));
  EXPECT_FALSE(window(length, 2));
}

TEST_F(Geometry, OutputPaddingIsANegativeCrop) {
  const ValueId y = add("ConvTranspose", {input({1, 1, length}), zeros({1, 1, 2})},
                        {{{"strides", Extents{3}}, {"output_padding", Extents{1}}}});
  EXPECT_EQ(shape_of(y), "[1, 1, 3*length]");
  EXPECT_THAT(window_of(graph, node_of(y)).value().pad_after, ElementsAre(-1));
}

TEST_F(Geometry, ResizeListsOnlyTheAxesThatChange) {
  const ValueId y =
      add("Resize", {input({3, length}), kNone, reals({1, 2})}, {{{"mode", std::string("linear")}}});
  const Resampling resampling = resampling_of(graph, node_of(y)).value();
  ASSERT_EQ(resampling.axes.size(), 1);
  EXPECT_EQ(resampling.axes[0].axis, 1);
  EXPECT_EQ(resampling.axes[0].taps, 2);
  const AxisTable table = resampling.axes[0].table(2, 4);
  EXPECT_THAT(table.positions, ElementsAre(0, 0, 0, 1, 0, 1, 1, 1));
  EXPECT_THAT(table.weights, ElementsAre(0.25, 0.75, 0.75, 0.25, 0.25, 0.75, 0.75, 0.25));
  EXPECT_EQ(role_of(graph, node_of(y)), QuantRole::kRequantizes);
}

TEST_F(Geometry, PadReadsTheFillOrMirrors) {
  const ValueId filled = add("Pad", {input({length}), integers({2, -1}), reals({1.5})});
  const Resampling resampling = resampling_of(graph, node_of(filled)).value();
  EXPECT_EQ(resampling.fill, 1.5);
  EXPECT_THAT(resampling.axes.at(0).table(3, 4).positions, ElementsAre(-1, -1, 0, 1));
  EXPECT_EQ(role_of(graph, node_of(filled)), QuantRole::kRequantizes);

  const ValueId mirrored = add("Pad", {input({3}), integers({2, 1})}, {{{"mode", std::string("reflect")}}});
  EXPECT_THAT(resampling_of(graph, node_of(mirrored)).value().axes.at(0).table(3, 6).positions,
              ElementsAre(2, 1, 0, 1, 2, 1));
  EXPECT_EQ(role_of(graph, node_of(mirrored)), QuantRole::kMoves);
}

TEST_F(Geometry, ABackwardSliceStartsAtTheEnd) {
  const ValueId y = add(
      "Slice", {input({4, length}), integers({-1}), integers({INT64_MIN}), integers({1}), integers({-2})});
  const Slicing slicing = slicing_of(graph, node_of(y)).value();
  EXPECT_THAT(evaluate(slicing.starts, {{"length", 5}}), ElementsAre(0, 4));
  EXPECT_THAT(slicing.steps, ElementsAre(1, -2));
  EXPECT_THAT(evaluate(graph.value(y).shape, {{"length", 5}}), ElementsAre(4, 3));
}

TEST_F(Geometry, OnlyFloatNodesWithKnownConstantsAreElementwise) {
  const auto form = [&](ValueId id) { return node_of(id).op->elementwise(graph, node_of(id)); };
  const ValueId x = input({4});
  const ValueId bound = reals({6});
  const Elementwise clip = form(add("Clip", {x, kNone, bound})).value();
  EXPECT_EQ(clip.fn, Fn::kClip);
  EXPECT_EQ(clip.alpha, -INFINITY);
  EXPECT_EQ(clip.beta, 6);
  EXPECT_THAT(form(add("Greater", {x, bound})).value().arguments, ElementsAre(bound, x));
  EXPECT_FALSE(form(add("Clip", {x, input({})})));
  EXPECT_FALSE(form(add("Equal", {integers({1}), integers({2})})));
}

}  // namespace
}  // namespace octavo
