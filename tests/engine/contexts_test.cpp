// Many contexts on one engine, all at once. scripts/test_sanitizers.sh also runs these under ThreadSanitizer.
#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "base/arrays.h"
#include "octavo/octavo.h"
#include "onnx/writer.h"
#include "support/graphs.h"

namespace octavo::testing {
namespace {

class ManyContexts : public ::testing::TestWithParam<Precision> {
 protected:
  static constexpr int kThreads = 4, kTurns = 6;

  // Dense, depthwise, pooling, row and lookup kernels, a host layer, and shapes to bind.
  ManyContexts() {
    GraphBuilder g;
    const Dim batch = Dim::symbol("batch");
    const ValueId x = g.input("x", {batch, 3, Dim::symbol("height"), 8});
    const ValueId ids = g.graph.add_input("ids", DType::kInt64, {batch});
    const ValueId stem = g.op("Relu", "relu", {g.conv("stem", x, 16)});
    const ValueId mixed = g.conv("mix", g.conv("depthwise", stem, 16, 3, {{{"group", int64_t{16}}}}), 16, 1);
    const ValueId pooled = g.op("GlobalAveragePool", "pool", {g.op("Add", "skip", {stem, mixed})});
    const ValueId features =
        g.op("Add", "add",
             {g.op("Flatten", "flatten", {pooled}), g.op("Gather", "words", {g.floats({10, 16}), ids})});
    const ValueId scores = g.op("MatMul", "head", {features, g.weights({16, 8}, 1)});
    graph_ =
        g.finish({g.op("Softmax", "softmax", {scores}), g.op("CumSum", "running", {scores, g.integers({1})}),
                  g.op("LRN", "on_host", {pooled}, {{{"size", int64_t{33}}}})});
  }

  Batch inputs(int turn) const {
    const int64_t batch = 1 + turn % 3;
    Batch inputs = random_inputs(graph_, {{"batch", batch}, {"height", 4 + turn % 2}}, turn);
    inputs["ids"] = integer_tensor({batch}, Extents(batch, turn));
    return inputs;
  }

  // It has had no context, so it has yet to pack its weights.
  Engine new_engine() const {
    BuildOptions options;
    options.device = "cpu";
    options.threads = 2;
    options.precision = GetParam();
    if (GetParam() == Precision::kInt8) options.calibration = make_data({inputs(0), inputs(2), inputs(4)});
    return build_from_bytes(write_onnx(graph_).model, options);
  }

  template <class Job>
  static void all_at_once(const Job& job) {
    std::latch start(kThreads);
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < kThreads; ++thread)
      threads.emplace_back([&, thread] {
        start.arrive_and_wait();
        job(thread);
      });
  }

 private:
  Graph graph_;
};

TEST_P(ManyContexts, GiveWhatOneGivesAlone) {
  const Engine engine = new_engine();
  Batch outputs[kThreads][kTurns];
  all_at_once([&](int thread) {
    for (int first = 0; first < kTurns; first += 3) {
      Context context(engine);
      for (int i = first; i < first + 3; ++i) {
        const int turn = (i + thread) % kTurns;
        outputs[thread][turn] = context.run(inputs(turn));
      }
    }
  });
  Context alone(engine);
  for (int turn = 0; turn < kTurns; ++turn) {
    const Batch expected = alone.run(inputs(turn));
    for (const auto& own : outputs) EXPECT_EQ(sqnr_db(expected, own[turn]), INFINITY) << "turn " << turn;
  }
}

TEST_P(ManyContexts, RunWhileOthersDescribeProfileAndFail) {
  const Engine engine = new_engine();
  const Batch right = inputs(1);
  Batch wrong = right;
  wrong["ids"] = integer_tensor({2}, {3, 10});
  Batch outputs[kThreads];
  all_at_once([&](int thread) {
    Context context(engine);
    if (thread % 2 == 0) {
      EXPECT_THROW(context.run(wrong), InputError);
    } else {
      context.stage_inputs(right);
      EXPECT_EQ(context.profile().size(), engine.describe().layers.size());
    }
    outputs[thread] = context.run(right);
  });
  const Batch expected = Context(engine).run(right);
  for (const Batch& own : outputs) EXPECT_EQ(sqnr_db(expected, own), INFINITY);
}

INSTANTIATE_TEST_SUITE_P(, ManyContexts, ::testing::Values(Precision::kFp32, Precision::kInt8),
                         [](const auto& info) { return info.param == Precision::kInt8 ? "Int8" : "Fp32"; });

}  // namespace
}  // namespace octavo::testing
