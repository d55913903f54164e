#include "plan/stages.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ops/evaluate.h"
#include "ops/fused.h"
#include "runtime/devices.h"
#include "runtime/runner.h"
#include "support/graphs.h"
#include "support/reference_backend.h"

namespace octavo::testing {
namespace {

// A trunk, then a head on as many of its rows as an input says.
class Stages : public ::testing::Test {
 protected:
  Stages() {
    GraphBuilder g;
    const ValueId x = g.input("x", {Dim::symbol("rows"), 16});
    const ValueId count = g.graph.add_input("count", DType::kInt64, {1});
    const ValueId trunk = g.op("MatMul", "trunk", {x, g.weights({16, 16}, 1)});
    const ValueId kept = g.op(kTrim, "trim", {trunk, count}, {{{"axis", int64_t{0}}}});
    const ValueId head = g.op("MatMul", "head", {kept, g.weights({16, 8}, 1)});
    const ValueId joined =
        g.op("Concat", "join", {g.op("Relu", "relu", {x}), kept}, {{{"axis", int64_t{0}}}});
    graph = g.finish({head, joined, g.op("Neg", "aside", {trunk})});
  }

  std::shared_ptr<const Executable> executable_for(const std::shared_ptr<Backend>& backend) const {
    return make_executable(backend, std::make_shared<const Plan>(make_plan(graph, *backend, {})));
  }

  static Batch inputs(int64_t rows, int64_t count) {
    const Tensor x(DType::kFloat32, {rows, 16});
    for (int64_t i = 0; i < x.size(); ++i) x.values<float>()[i] = static_cast<float>(i % 7 - 3);
    return {{"x", x}, {"count", integer_tensor({1}, {count})}};
  }

  Graph graph;
};

TEST_F(Stages, KeepAllThatNeedsNoFoundSizeInTheFirst) {
  std::map<std::string, int> stages;
  const Plan plan = make_plan(graph, *make_reference_backend(), {});
  for (const Layer& layer : plan.layers) {
    stages[layer.name] = layer.stage;
    EXPECT_EQ(finds_only_sizes(layer), layer.name == "trim");
  }
  const std::map<std::string, int> expected = {{"trunk", 0}, {"relu", 0}, {"aside", 0},
                                               {"trim", 0},  {"head", 1}, {"join", 1}};
  EXPECT_THAT(stages, ::testing::IsSupersetOf(expected));
  EXPECT_THAT(stages_of(plan)[0].sizes, ::testing::IsEmpty());
  EXPECT_THAT(stages_of(plan)[1].sizes, ::testing::ElementsAre("found(trim)"));
}

TEST_F(Stages, FollowChangingCountsAndComeBackToOldOnes) {
  for (const auto& backend : {open_backend("auto", 1), make_reference_backend()}) {
    Runner runner(executable_for(backend));
    for (int turn = 0; turn < 100; ++turn) {
      const Batch given = inputs(turn % 3 * 20, turn * 7 % 45 - 1);
      EXPECT_EQ(sqnr_db(evaluate_graph(graph, given), runner.run(given)), INFINITY) << turn;
    }
  }
}

TEST_F(Stages, TellAnOutputsShapeOnlyAfterALaunch) {
  Runner runner(executable_for(open_backend("cpu", 1)));
  runner.stage(inputs(5, 3));
  EXPECT_THROW(runner.output(0), InputError);
  EXPECT_EQ(runner.output(2).shape, (Extents{5, 16}));
  runner.launch();
  EXPECT_EQ(runner.output(0).shape, (Extents{3, 8}));
  EXPECT_EQ(runner.output(1).shape, (Extents{8, 16}));
}

}  // namespace
}  // namespace octavo::testing
