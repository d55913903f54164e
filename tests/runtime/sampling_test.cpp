// Chains that store only the pixels that a strided convolution reads, against the reference operators.
#include "plan/sampling.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "backends/cuda/backend.h"
#include "ops/evaluate.h"
#include "plan/fusion.h"
#include "rewrite/rewrite.h"
#include "runtime/runner.h"
#include "support/graphs.h"
#include "support/reference_backend.h"

namespace octavo::testing {
namespace {

enum class Twist { kNone, kWindow, kSecondReader, kOutput, kFreeWidth };

// The end of one stage of a residual network, and the beginning of the next.
Graph stage_border(Twist twist) {
  GraphBuilder g;
  g.quantized = true;
  const auto layer = [&](const std::string& name, ValueId x, int filters, int size, int64_t stride = 1) {
    return g.round(g.conv(name, x, filters, size, {{{"strides", Extents{stride, stride}}}}), 0.5f);
  };
  const Dim width = twist == Twist::kFreeWidth ? Dim::symbol("width") : Dim(10);
  const ValueId x = g.round(g.input("x", {Dim::symbol("batch"), 16, 7, width}));
  const ValueId wide = layer("expand", x, 48, 1);
  ValueId narrow = layer("window", layer("reduce", wide, 16, 1), 32, 3, 2);
  if (twist == Twist::kSecondReader)
    narrow = g.round(g.op("Add", "early", {layer("other", wide, 32, 3, 2), narrow}));
  const ValueId projected = layer("project", wide, 32, twist == Twist::kWindow ? 3 : 1, 2);
  if (twist == Twist::kOutput) return g.finish({narrow, projected, wide});
  return g.finish({narrow, projected});
}

// Fuses `expand` and `reduce`, checks the results, and returns whether that chain samples.
bool samples(const std::shared_ptr<Backend>& backend, Twist twist) {
  const Graph original = stage_border(twist);
  Graph graph = original;
  simplify(graph);
  Plan plan = make_plan(graph, *backend, {.float_type = Precision::kFp32});
  const std::vector<Fusion> fusions = find_fusions(plan, *backend);
  const auto found = std::ranges::find_if(fusions, [](const Fusion& fusion) {
    const auto& links = fusion.layer.as<Chain>()->links;
    return fusion.last == fusion.first + 1 && std::ranges::count(links[1].nodes, "reduce") == 1;
  });
  check(found != fusions.end(), "the chain is not offered");
  const Fusion* chosen = &*found;
  fuse(plan, {&chosen, 1});
  Runner runner(make_executable(backend, std::make_shared<const Plan>(std::move(plan))));
  for (const int batch : {3, 1}) {
    const Batch inputs = random_inputs(original, {{"batch", batch}, {"width", 9}}, batch);
    EXPECT_EQ(sqnr_db(evaluate_graph(original, inputs), runner.run(inputs)), INFINITY);
  }
  return sampling_of(*chosen->layer.as<Chain>()) == std::array{2, 2};
}

TEST(Sampling, LeavesOutPixelsThatNothingReads) {
  EXPECT_TRUE(samples(make_reference_backend(/*fuses=*/true), Twist::kNone));
}

TEST(Sampling, KeepsPixelsThatSomethingMayRead) {
  for (const Twist twist : {Twist::kWindow, Twist::kSecondReader, Twist::kOutput, Twist::kFreeWidth})
    EXPECT_FALSE(samples(make_reference_backend(/*fuses=*/true), twist)) << static_cast<int>(twist);
}

TEST(Sampling, RunsOnHopper) {
  const std::shared_ptr<Backend> hopper = make_cuda_backend_for(90);
  if (!hopper->traits().runnable) GTEST_SKIP() << "needs an sm_90 GPU";
  EXPECT_TRUE(samples(hopper, Twist::kNone));
}

}  // namespace
}  // namespace octavo::testing
