#include "octavo/diff.h"

#include <gmock/gmock.h>

#include "base/arrays.h"
#include "engine/diff/times.h"
#include "octavo/build.h"
#include "onnx/writer.h"
#include "ops/registry.h"
#include "plan/fusion.h"
#include "runtime/devices.h"

namespace octavo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Rounds, ASteadyGapIsAChange) {
  const TimePair time = judge_rounds({{1, 1.01, 1.9, 1, 1.02}, {1.2, 1.21, 1.3, 1.22, 1.2}}, 0.02, 0);
  EXPECT_EQ(time.a_ms, 1);
  EXPECT_EQ(time.b_ms, 1.2);
  EXPECT_TRUE(time.differs);
}

TEST(Rounds, ASmallGapIsNone) {
  EXPECT_FALSE(judge_rounds({{1, 1, 1}, {1.01, 1.01, 1.01}}, 0.02, 0).differs);
  EXPECT_FALSE(judge_rounds({{1, 1, 1}, {1.5, 1.5, 1.5}}, 0.02, 0.6).differs);
}

TEST(Rounds, ALuckyRoundIsNone) {
  EXPECT_FALSE(judge_rounds({{2, 2.1, 2, 2.1, 2}, {1, 2, 2.1, 2, 2.1}}, 0.02, 0).differs);
}

TEST(Rounds, ALoadThatEndsBetweenTheTwoIsNone) {
  EXPECT_FALSE(judge_rounds({{3, 2.8, 2.6, 2.4, 2}, {2.9, 2.7, 2.5, 2.3, 1}}, 0.02, 0).differs);
}

// A stem and its pool, which a GPU can join. Its weights are all `code` steps of 1/64.
Engine stem_engine(int code) {
  Graph graph;
  const auto add = [&](const char* op, const std::string& name, std::vector<ValueId> inputs,
                       Attributes attributes = {}) {
    Node node = make_node(op, name, std::move(inputs));
    node.attributes = std::move(attributes);
    return graph.node(graph.add_node(std::move(node), {name + "_out"})).output();
  };
  const ValueId x = graph.add_input("x", DType::kFloat32, {1, 3, 32, 32}),
                scale = graph.add_constant("scale", float_tensor({}, {1.0F / 64})),
                zero = graph.add_constant("zero", integer_tensor({}, {0}, DType::kInt8)),
                codes = graph.add_constant(
                    "w", integer_tensor({64, 3, 7, 7}, Extents(size_t{64} * 3 * 7 * 7, code), DType::kInt8));
  const auto round = [&](const std::string& name, ValueId id) {
    return add("DequantizeLinear", name + "_dq",
               {add("QuantizeLinear", name + "_q", {id, scale, zero}), scale, zero});
  };
  const ValueId conv =
      add("Conv", "conv", {round("x", x), add("DequantizeLinear", "w_dq", {codes, scale, zero})},
          {{{"strides", Extents{2, 2}}, {"pads", Extents{3, 3, 3, 3}}}});
  const ValueId pool =
      add("MaxPool", "pool", {round("relu", add("Relu", "relu", {conv}))},
          {{{"kernel_shape", Extents{3, 3}}, {"strides", Extents{2, 2}}, {"pads", Extents{1, 1, 1, 1}}}});
  graph.add_output(add("GlobalAveragePool", "mean", {round("pool", pool)}));
  BuildOptions options;
  options.device = "cpu";
  return build_from_bytes(write_onnx(graph).model, options);
}

// Stands in for an engine that was tuned on a GPU which this machine lacks, as a CPU loads it.
Engine tuned_elsewhere(const Engine& engine, bool joined) {
  const Engine::State& loaded = engine.state();
  EngineFile file = loaded.file;
  file.manifest.built_for = "cuda:sm_90";
  const std::shared_ptr<Backend> gpu = open_backend(file.manifest.built_for, 1);
  Plan plan = make_plan(stored_graph(file), *gpu, file.manifest.options);
  const std::vector<Fusion> fusions = find_fusions(plan, *gpu);
  TimingCache gains;
  for (const Fusion& fusion : fusions) record_gain(fusion, joined ? 1 : -1, gains);
  apply_fusions(plan, fusions, gains);
  file.tactics = tactics_of(plan, *gpu);
  file.tactics[kTunedOnKey] = gpu->traits().fingerprint;
  return Engine(std::make_shared<Engine::State>(std::move(file), loaded.backend, *loaded.plan));
}

TEST(Diff, MatchesAChainWithItsSeparateLayers) {
  const Difference difference =
      diff(tuned_elsewhere(stem_engine(1), false), tuned_elsewhere(stem_engine(2), true), {.seconds = 0});
  EXPECT_EQ(difference.b.device, "cuda:sm_90");
  ASSERT_EQ(difference.layers.size(), 1);
  const LayerDiff& layer = difference.layers[0];
  EXPECT_EQ(layer.a.size(), 2);
  ASSERT_EQ(layer.b.size(), 1);
  EXPECT_EQ(layer.b[0].links.size(), 2);
  EXPECT_THAT(layer.changes[0].a, HasSubstr("[conv+relu] [pool]"));
  std::vector<std::string_view> kinds;
  for (const Change& change : layer.changes) kinds.push_back(name_of(change.kind));
  EXPECT_THAT(kinds, ElementsAre("fusion", "weights", "tactic"));
}

}  // namespace
}  // namespace octavo
