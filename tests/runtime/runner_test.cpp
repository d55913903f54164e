#include "runtime/runner.h"

#include <gtest/gtest.h>

#include "base/parallel.h"
#include "ops/evaluate.h"
#include "runtime/devices.h"
#include "runtime/tuning.h"
#include "support/graphs.h"
#include "support/reference_backend.h"

namespace octavo::testing {
namespace {

class Runners : public ::testing::Test {
 protected:
  Runners() {
    GraphBuilder g;
    g.quantized = true;
    const ValueId x =
        g.round(g.input("x", {Dim::symbol("batch"), 3, Dim::symbol("height"), Dim::symbol("width")}));
    const ValueId low = g.round(g.conv("down", x, 16, 3, {{{"strides", Extents{2, 2}}}}));
    const ValueId high =
        g.op("Resize", "up", {low, kNone, g.graph.add_constant("scales", float_tensor({4}, {1, 1, 2, 2}))});
    graph = g.finish({g.op("Add", "add", {g.conv("skip", x, 16), high})});
    const auto backend = open_backend("cpu", 2);
    executable = make_executable(backend, std::make_shared<const Plan>(make_plan(graph, *backend, {})));
  }

  Batch inputs(int64_t batch, int64_t height, int64_t width) const {
    return random_inputs(graph, {{"batch", batch}, {"height", height}, {"width", width}});
  }

  void expect_exact(Runner& runner, const Batch& given) const {
    EXPECT_EQ(sqnr_db(evaluate_graph(graph, given), runner.run(given)), INFINITY);
  }

  Graph graph;
  std::shared_ptr<const Executable> executable;
};

TEST_F(Runners, FollowChangingShapesAndComeBackToOldOnes) {
  Runner runner(executable);
  for (int turn = 0; turn < 80; ++turn)
    expect_exact(runner, inputs(turn % 4, 2 + turn % 5 * 2, 2 + turn % 40 / 20 * 4));
}

TEST_F(Runners, ShareATimingCacheBetweenWorkspaceLimits) {
  const std::shared_ptr<Backend> backend = make_reference_backend(/*fuses=*/true);
  TimingCache cache;
  const auto has_chains = [&](std::optional<size_t> limit) {
    const PlanOptions options{.shapes = {{"x", {.opt = {1, 3, 4, 4}}}}, .workspace_limit = limit};
    Plan plan = make_plan(graph, *backend, options);
    tune_plan(plan, backend, cache, {}, options);
    return std::ranges::any_of(plan.layers, [](const Layer& layer) { return layer.as<Chain>() != nullptr; });
  };
  EXPECT_FALSE(has_chains(0));
  EXPECT_TRUE(has_chains({}));
  EXPECT_FALSE(has_chains(0));
}

TEST_F(Runners, SurviveAShapeThatTheModelCannotTake) {
  Runner runner(executable);
  EXPECT_THROW(runner.run(inputs(1, 5, 4)), InputError);
  EXPECT_THROW(runner.run({{"x", Tensor(DType::kFloat64, {1, 3, 4, 4})}}), InputError);
  expect_exact(runner, inputs(1, 4, 4));
}

TEST_F(Runners, ShareAnExecutableAcrossThreads) {
  parallel_for(4, 4, [&](size_t thread) {
    Runner runner(executable);
    for (int turn = 0; turn < 5; ++turn)
      expect_exact(runner, inputs(2, 4, 2 + 2 * static_cast<int64_t>(thread)));
  });
}

TEST(Devices, RefuseAnUnknownName) {
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:sm_x", ""})
    EXPECT_THROW(open_backend(name, 1), InputError) << name;
}

}  // namespace
}  // namespace octavo::testing
