#include <gtest/gtest.h>

#include <stdexcept>

#include "base/arrays.h"
#include "octavo/interruption.h"
#include "ops/control_flow.h"
#include "ops/evaluate.h"
#include "plan/siblings.h"
#include "runtime/devices.h"
#include "runtime/runner.h"
#include "support/graphs.h"
#include "support/reference_backend.h"

namespace octavo::testing {
namespace {

Tensor truth() { return integer_tensor({}, {1}, DType::kBool); }

// Each turn adds its number to a vector, appends that to a growing one, and gives it out. With `indexes`, it
// adds the vector's element of that number instead.
Graph counting_loop(bool indexes = false) {
  GraphBuilder turn;
  const ValueId number = turn.graph.add_input("number", DType::kInt64, {});
  turn.graph.add_input("condition", DType::kBool, {});
  const ValueId sum = turn.input("sum", {Dim::symbol("n")}),
                pile = turn.input("pile", {Dim::symbol("piled")});
  const ValueId real =
      indexes ? turn.op("Gather", "element", {sum, number})
              : turn.op("Cast", "real", {number}, {{{"to", static_cast<int64_t>(DType::kFloat32)}}});
  const ValueId next = turn.op("Add", "add", {sum, real});
  const auto body = std::make_shared<const Graph>(turn.finish(
      {turn.graph.add_constant("again", truth()), next,
       turn.op("Concat", "append", {pile, next}, {{{"axis", int64_t{0}}}}), turn.op("Neg", "row", {next})}));

  GraphBuilder g;
  const ValueId x = g.input("x", {Dim::symbol("n")}), trips = g.graph.add_input("trips", DType::kInt64, {});
  const Node loop = make_loop("loop", {trips, g.graph.add_constant("start", truth()), x, x}, body, 2);
  return g.finish(g.graph.node(g.graph.add_node(loop, {"sum", "pile", "rows"})).outputs);
}

Batch loop_inputs(const Graph& graph, int64_t length, int64_t trips) {
  const Tensor x(DType::kFloat32, {length});
  std::ranges::fill(x.values<float>(), 0.5F);
  return {{graph.value(graph.inputs()[0]).name, x}, {"trips", integer_tensor({}, {trips})}};
}

Runner loop_runner(const Graph& graph, const std::shared_ptr<Backend>& backend) {
  return Runner(make_executable(backend, std::make_shared<const Plan>(make_plan(graph, *backend, {}))));
}

TEST(Loops, OneRunnerServesAnyLengthsInTurn) {
  const Graph graph = counting_loop();
  for (const auto& backend : {open_backend("auto", 1), make_reference_backend()}) {
    Runner runner = loop_runner(graph, backend);
    for (const auto& [length, trips] : {std::pair{3, 5}, {1, 260}, {70, 2}, {3, 0}, {0, 2}, {3, 5}}) {
      const Batch inputs = loop_inputs(graph, length, trips);
      EXPECT_EQ(sqnr_db(evaluate_graph(graph, inputs), runner.run(inputs)), INFINITY)
          << length << " " << trips;
    }
  }
}

TEST(Loops, MergedSiblingsLeaveABodysInputsDense) {
  const Shape shape{3, 16};
  GraphBuilder turn;
  turn.graph.add_input("number", DType::kInt64, {});
  turn.graph.add_input("condition", DType::kBool, {});
  const auto body = std::make_shared<const Graph>(turn.finish(
      {turn.graph.add_constant("again", truth()), turn.op("Neg", "negate", {turn.input("keys", shape)})}));
  GraphBuilder g;
  const ValueId x = g.input("x", shape);
  const auto project = [&](const std::string& name) {
    return g.op("MatMul", name, {x, g.weights({16, 16}, 1)});
  };
  const ValueId keys = project("keys"), queries = project("queries"), values = project("values");
  const ValueId trips = g.graph.add_constant("trips", integer_tensor({}, {1}));
  const NodeId loop = g.graph.add_node(
      make_loop("loop", {trips, g.graph.add_constant("start", truth()), keys}, body, 1), {"y"});
  const Graph graph = g.finish(
      {g.graph.node(loop).output(), g.op("Softmax", "a", {queries}), g.op("Softmax", "b", {values})});

  const std::shared_ptr<Backend> backend = open_backend("cpu", 1);
  Plan plan = make_plan(graph, *backend, {});
  const std::vector<Siblings> sets = find_siblings(plan, *backend);
  ASSERT_EQ(sets.size(), 1);
  merge_siblings(plan, sets, {{sets[0].key, std::string(Siblings::kMerged)}}, *backend);
  const Batch inputs = random_inputs(graph);
  Runner runner(make_executable(backend, std::make_shared<const Plan>(plan)));
  EXPECT_GT(sqnr_db(evaluate_graph(graph, inputs), runner.run(inputs)), 100);
}

TEST(Loops, AnEndlessOneCanBeInterrupted) {
  const Graph graph = counting_loop();
  Runner runner = loop_runner(graph, open_backend("cpu", 1));
  {
    int polls = 0;
    const InterruptionScope scope([&] {
      if (++polls % 50 == 0) throw std::range_error("stop");
    });
    EXPECT_THROW(runner.run(loop_inputs(graph, 2, INT64_MAX)), std::range_error);
    EXPECT_THROW(evaluate_graph(graph, loop_inputs(graph, 2, INT64_MAX)), std::range_error);
  }
  const Batch inputs = loop_inputs(graph, 2, 3);
  EXPECT_EQ(sqnr_db(evaluate_graph(graph, inputs), runner.run(inputs)), INFINITY);
}

TEST(Loops, OneThatIsCutShortLeavesNeitherItsMemoryNorItsBadIndex) {
  const Graph graph = counting_loop(/*indexes=*/true);
  Runner runner = loop_runner(graph, open_backend("auto", 1));
  const Batch inputs = loop_inputs(graph, 4, 3);
  runner.run(inputs);
  const size_t usual = runner.memory_bytes();
  {
    int polls = 0;
    size_t most = 0;
    const InterruptionScope scope([&] {
      most = runner.memory_bytes();
      if (++polls == 200) throw std::range_error("stop");
    });
    // Bad indices are reported only now and then, and these come before the first time.
    EXPECT_THROW(runner.run(loop_inputs(graph, 4, INT64_MAX)), std::range_error);
    EXPECT_GT(most, usual);
  }
  EXPECT_EQ(sqnr_db(evaluate_graph(graph, inputs), runner.run(inputs)), INFINITY);
  EXPECT_EQ(runner.memory_bytes(), usual);
}

}  // namespace
}  // namespace octavo::testing
