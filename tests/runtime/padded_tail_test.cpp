#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ops/evaluate.h"
#include "plan/stages.h"
#include "runtime/devices.h"
#include "runtime/runner.h"
#include "support/graphs.h"
#include "support/reference_backend.h"

namespace octavo::testing {
namespace {

Runner runner_on(const std::shared_ptr<Backend>& backend, const Graph& graph) {
  return Runner(make_executable(backend, std::make_shared<const Plan>(make_plan(graph, *backend, {}))));
}

// Boxes, their scores and NonMaxSuppression, for a test to add a tail to.
class PaddedTail : public ::testing::Test {
 protected:
  ValueId whole(const Extents& shape, const Extents& values) {
    return g.graph.add_constant("", integer_tensor(shape, values));
  }
  ValueId real(float value) { return g.graph.add_constant("", float_tensor({}, {value})); }
  ValueId columns(const Extents& shape, const Extents& which) {
    return g.op("Gather", "columns", {kept, whole(shape, which)}, {{{"axis", int64_t{1}}}});
  }

  static Batch inputs(int64_t batch, float gain) {
    const Tensor corners(DType::kFloat32, {batch, 10, 4}), chances(DType::kFloat32, {batch, 2, 10});
    for (int64_t i = 0; i < corners.size(); ++i) corners.values<float>()[i] = static_cast<float>(i * i % 23);
    for (int64_t i = 0; i < chances.size(); ++i)
      chances.values<float>()[i] = gain * static_cast<float>(i * 7 % 16) / 16;
    return {{"boxes", corners}, {"scores", chances}};
  }

  // Returns whether every layer runs before the count is known.
  bool run_with(const std::vector<ValueId>& outputs) {
    const Graph graph = g.finish(outputs);
    const std::shared_ptr<Backend> backend = make_reference_backend();
    const auto plan = std::make_shared<const Plan>(make_plan(graph, *backend, {}));
    Runner runner(make_executable(backend, plan));
    for (const int64_t batch : {2, 1, 3}) {
      for (const float gain : {1.0f, 0.0f, 0.6f}) {
        const Batch given = inputs(batch, gain);
        const Batch expected = evaluate_graph(graph, given), actual = runner.run(given);
        for (const auto& [name, tensor] : expected) EXPECT_TRUE(identical(actual.at(name), tensor)) << name;
      }
    }
    const bool one_stage =
        std::ranges::all_of(plan->layers, [](const Layer& layer) { return layer.stage == 0; });
    EXPECT_EQ(first_closing_layer(*plan, stages_of(*plan)), plan->layers.size() - (one_stage ? 1 : 0));
    return one_stage;
  }

  GraphBuilder g;
  ValueId boxes = g.input("boxes", {Dim::symbol("batch"), 10, 4}),
          scores = g.input("scores", {Dim::symbol("batch"), 2, 10}),
          kept = g.op("NonMaxSuppression", "nms", {boxes, scores, whole({1}, {6}), real(0.3f), real(0.5f)});
};

TEST_F(PaddedTail, MayBeNothing) { EXPECT_TRUE(run_with({kept})); }

TEST_F(PaddedTail, LooksUpRowsBeforeTheirCountIsKnown) {
  const ValueId sides = g.op("GatherND", "sides", {boxes, columns({2}, {0, 2})});
  const ValueId label = g.op("Add", "label", {columns({}, {1}), whole({}, {1})});
  const ValueId shape =
      g.op("Concat", "shape", {g.op("Shape", "count", {label}), whole({1}, {1})}, {{{"axis", int64_t{0}}}});
  const ValueId column = g.op("Cast", "cast", {g.op("Reshape", "column", {label, shape})},
                              {{{"to", static_cast<int64_t>(DType::kFloat32)}}});
  EXPECT_TRUE(run_with({g.op("Concat", "rows", {sides, column}, {{{"axis", int64_t{1}}}}), label,
                        g.op("GatherND", "score", {scores, kept})}));
}

TEST_F(PaddedTail, ReadsTheCountOfTheLastLaunchWhenAsked) {
  const Graph graph = g.finish({g.op("GatherND", "score", {scores, kept})});
  for (const auto& backend : {open_backend("auto", 1), make_reference_backend()}) {
    Runner runner = runner_on(backend, graph);
    for (const float gain : {1.0f, 0.0f, 0.6f}) {
      runner.stage(inputs(3, 1 - gain));
      runner.launch();
      const Batch given = inputs(2, gain);
      runner.stage(given);
      EXPECT_THROW(runner.output(0), InputError);
      runner.launch();
      runner.launch();
      const auto [name, expected] = *evaluate_graph(graph, given).begin();
      EXPECT_EQ(runner.output(0).shape, expected.shape());
      EXPECT_TRUE(identical(runner.fetch().at(name), expected));
    }
  }
}

TEST_F(PaddedTail, WaitsIfThePaddingMightIndexOutOfBounds) {
  const ValueId label = g.op("Add", "label", {columns({}, {1}), whole({}, {1})});
  EXPECT_FALSE(run_with({g.op("Gather", "renamed", {whole({3}, {7, 8, 9}), label})}));
}

TEST_F(PaddedTail, LooksUpInATableThatIsEmptyOnlyWithTheScores) {
  const ValueId sides = g.op("Reshape", "flat", {boxes, whole({1}, {-1})});
  EXPECT_TRUE(run_with({g.op("Gather", "pick", {sides, columns({}, {2})})}));
}

TEST_F(PaddedTail, WaitsIfTheTableMayBeEmpty) {
  const ValueId table = g.input("table", {Dim::symbol("entries")});
  const Graph graph = g.finish({g.op("Gather", "pick", {table, columns({}, {2})})});
  Batch given = inputs(1, 0);
  given["table"] = Tensor(DType::kFloat32, {0});
  EXPECT_EQ(runner_on(make_reference_backend(), graph).run(given).begin()->second.shape(), Extents{0});
}

TEST_F(PaddedTail, ReportsABadIndexIntoRowsThatAreGone) {
  const ValueId row = g.graph.add_input("row", DType::kInt64, {1});
  Runner runner = runner_on(make_reference_backend(), g.finish({g.op("Gather", "pick", {kept, row})}));
  Batch bad = inputs(2, 1), good = inputs(1, 1);
  bad["row"] = integer_tensor({1}, {500});
  good["row"] = integer_tensor({1}, {0});
  runner.stage(bad);
  runner.launch();
  EXPECT_THAT([&] { runner.run(good); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("the index 500 was outside")));
  EXPECT_EQ(runner.run(good).begin()->second.shape(), (Extents{1, 3}));
}

TEST_F(PaddedTail, WaitsIfRowsMeet) {
  EXPECT_FALSE(
      run_with({g.op("CumSum", "sums", {columns({}, {2}), whole({}, {0})}, {{{"reverse", int64_t{1}}}})}));
}

TEST_F(PaddedTail, WaitsIfTheCountIsData) {
  EXPECT_FALSE(run_with({g.op("Add", "moved", {columns({2}, {0, 2}), g.op("Shape", "count", {kept})})}));
}

}  // namespace
}  // namespace octavo::testing
