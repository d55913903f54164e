// Random networks, planned and run, against the reference operators on the untouched graph. Every scale is a
// power of two, so a Q/DQ graph has one right answer, to the bit.
#include <gtest/gtest.h>

#include "backends/cuda/backend.h"
#include "base/parallel.h"
#include "base/text.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "plan/fusion.h"
#include "plan/lanes.h"
#include "random_tokens.h"
#include "rewrite/rewrite.h"
#include "runtime/devices.h"
#include "runtime/runner.h"
#include "runtime/tuning.h"
#include "support/graphs.h"
#include "support/reference_backend.h"

namespace octavo::testing {
namespace {

class RandomNetwork {
 public:
  RandomNetwork(uint32_t seed, bool quantized) : g_(seed), quantized_(quantized) {}

  Graph build() {
    const Dim batch = g_.pick(0, 2) == 0 ? Dim(1) : Dim::symbol("batch");
    const int height = g_.pick(4, 9), width = g_.pick(4, 9), depth = channels();
    ValueId x = g_.pick(0, 3) > 0 ? g_.input("x", {batch, depth, height, width})
                                  : transpose(g_.input("x", {batch, height, width, depth}), {0, 3, 1, 2});
    images_ = {round(x)};
    for (int layers = g_.pick(2, 8); layers > 0; --layers) {
      x = layer(g_.pick(0, 2) > 0 ? images_.back() : any_image());
      images_.push_back(round(x));
      if (g_.pick(0, 9) == 0) outputs_.push_back(g_.pick(0, 1) == 0 ? x : images_.back());
    }
    outputs_.push_back(head(x));
    std::ranges::sort(outputs_);
    outputs_.erase(std::unique(outputs_.begin(), outputs_.end()), outputs_.end());
    return g_.finish(outputs_);
  }

 private:
  int channels() { return std::array{1, 3, 8, 13, 16, 16, 32, 32}[g_.pick(0, 7)]; }
  ValueId any_image() { return images_[g_.pick(0, static_cast<int>(images_.size()) - 1)]; }
  ValueId transpose(ValueId x, const Extents& order) {
    return g_.op("Transpose", "transpose", {x}, {{{"perm", order}}});
  }

  ValueId round(ValueId x) {
    if (!quantized_) return x;
    const float scale = g_.pick(0, 2) == 0 ? 0.125f : 0.0625f;
    const int kind = g_.pick(0, 5);
    return kind < 3 ? g_.round(x, scale)
                    : g_.round(x, scale,
                               kind == 3   ? -19
                               : kind == 4 ? 0
                                           : 87,
                               kind == 3 ? DType::kInt8 : DType::kUInt8);
  }

  // An earlier image that agrees with `x` on the axes from `first` on.
  ValueId like(ValueId x, int first) {
    for (int tries = 0; tries < 6; ++tries) {
      const ValueId other = any_image();
      const Shape &a = g_.graph.value(x).shape, &b = g_.graph.value(other).shape;
      if (std::equal(a.begin() + first, a.end(), b.begin() + first)) return other;
    }
    return x;
  }

  ValueId activation(ValueId x) {
    switch (g_.pick(0, 7)) {
      case 0:
        return g_.op("Clip", "clip",
                     {g_.pick(0, 1) == 0 ? x : g_.op("Relu", "relu", {x}), g_.scalar(-1), g_.scalar(3)});
      case 1:
        return g_.op("LeakyRelu", "leaky", {x}, {{{"alpha", 0.25f}}});
      case 2:
        return g_.op("PRelu", "prelu", {x, g_.floats({g_.extent(x, 1), 1, 1}, 0.25f, 2)});
      case 3:
        return g_.op("Mul", "gain", {x, g_.floats({g_.extent(x, 1), 1, 1}, 0.5f, 2)});
      case 4:
        return x;
      default:
        return g_.op("Relu", "relu", {x});
    }
  }

  ValueId convolution(ValueId x) {
    g_.quantized = quantized_ && g_.pick(0, 9) > 0;
    const int64_t depth = g_.extent(x, 1), stride = g_.pick(0, 3) == 0 ? 2 : 1;
    const int size = g_.pick(0, 1) * 2 + 1, kind = g_.pick(0, 7);
    Attributes attributes{{{"strides", Extents{stride, stride}}}};
    if (kind == 0) attributes.values["group"] = depth;
    if (kind == 1 && depth % 2 == 0) attributes.values["group"] = int64_t{2};
    if (kind == 2) attributes.values = {{"dilations", Extents{2, 1}}, {"pads", Extents{3, 2, 1, 0}}};
    ValueId y =
        g_.conv("conv", x, kind < 2 || kind == 3 ? static_cast<int>(depth) : channels(), size, attributes);
    if (g_.pick(0, 5) == 0) y = round(y);
    if (const ValueId skip = like(y, 1); skip != y) y = g_.op("Add", "add", {y, skip});
    return activation(y);
  }

  ValueId siblings(ValueId x) {
    g_.quantized = quantized_;
    const bool leaky = g_.pick(0, 1) == 0;
    const auto branch = [&] {
      const ValueId y = g_.conv("sibling", x, 16, 1);
      return round(leaky ? g_.op("LeakyRelu", "leaky", {y}, {{{"alpha", 0.5f}}})
                         : g_.op("Relu", "relu", {y}));
    };
    const ValueId first = branch(), second = branch();
    return g_.op("Concat", "concat", {g_.conv("tail", first, 16), second}, {{{"axis", int64_t{1}}}});
  }

  ValueId shuffle_pixels(ValueId x) {
    const int64_t depth = g_.extent(x, 1) / 4, height = g_.extent(x, 2), width = g_.extent(x, 3);
    x = transpose(g_.op("Reshape", "split", {x, g_.integers({-1, depth, 2, 2, height, width})}),
                  {0, 1, 4, 2, 5, 3});
    return g_.op("Reshape", "merge", {x, g_.integers({-1, depth, 2 * height, 2 * width})});
  }

  ValueId layer(ValueId x) {
    const int64_t depth = g_.extent(x, 1), side = std::min(g_.extent(x, 2), g_.extent(x, 3));
    const bool small = g_.extent(x, 2) * g_.extent(x, 3) < 100;
    const Attributes window{{{"kernel_shape", Extents{2, 2}}, {"strides", Extents{2, 1}}}};
    switch (g_.pick(0, 17)) {
      case 0:
        return side < 2 ? x
                        : activation(g_.op(g_.pick(0, 1) == 0 ? "MaxPool" : "AveragePool", "pool",
                                           {g_.pick(0, 1) == 0 ? x : convolution_like(x)}, window));
      case 1:
      case 2:
        return depth > 40 ? x
                          : activation(g_.op("Concat", "concat", {convolution_like(x), like(x, 2)},
                                             {{{"axis", int64_t{1}}}}));
      case 3:
        return g_.op("Slice", "slice",
                     {x, g_.integers({depth / 2, -1}), g_.integers({depth, -100}),
                      g_.integers({1, g_.pick(2, 3)}), g_.integers({1, -1})});
      case 4:
        return depth < 2 ? x
                         : g_.op("Slice", "half",
                                 {x, g_.integers({depth / 2}), g_.integers({depth}), g_.integers({1})});
      case 5:
        return activation(g_.op(g_.pick(0, 1) == 0 ? "Add" : "Sub", "add", {x, like(x, 1)}));
      case 6:
        return g_.op("Mul", "excite", {x, round(g_.op("GlobalMaxPool", "squeeze", {x}))});
      case 7:
        return !small ? x
                      : g_.op("Resize", "resize",
                              {x, kNone, g_.graph.add_constant("scales", float_tensor({4}, {1, 1, 2, 2}))},
                              {{{"mode", g_.pick(0, 1) == 0 ? "nearest" : "linear"}}});
      case 8:
        return g_.op("Pad", "pad",
                     {x, g_.integers({0, 0, 1, 0, 0, 0, 0, 1}), g_.scalar(static_cast<float>(g_.pick(0, 1)))},
                     {{{"mode", g_.pick(0, 1) == 0 ? "constant" : "edge"}}});
      case 9:
        g_.quantized = quantized_;
        return !small ? x
                      : activation(g_.op("ConvTranspose", "deconv",
                                         {x, g_.weights({depth, channels(), 3, 2}, 1)},
                                         {{{"strides", Extents{2, 2}}}}));
      case 10:
        return depth % 4 != 0 || !small ? transpose(x, {0, 1, 3, 2}) : shuffle_pixels(x);
      case 11:
        return transpose(activation_last(transpose(convolution(x), {0, 2, 3, 1})), {0, 3, 1, 2});
      case 12:
        return siblings(x);
      case 13:
        return g_.pick(0, 1) == 0 ? g_.op("ReduceMin", "least", {x, g_.integers({1})})
                                  : g_.op("LRN", "on_host", {x}, {{{"size", int64_t{1}}, {"alpha", 0.0f}}});
      default:
        return convolution(x);
    }
  }

  ValueId convolution_like(ValueId x) {
    g_.quantized = quantized_;
    return activation(g_.conv("conv", x, channels(), 1));
  }

  ValueId activation_last(ValueId x) {
    return g_.op("Relu", "relu", {g_.op("Add", "shift", {x, g_.floats({g_.extent(x, 3)})})});
  }

  ValueId head(ValueId x) {
    g_.quantized = quantized_;
    const int kind = g_.pick(0, 3);
    if (kind == 0) return x;
    x = images_.back();
    if (kind == 1)
      return g_.op("MatMul", "matmul", {transpose(x, {0, 2, 3, 1}), g_.weights({g_.extent(x, 1), 10}, 1)});
    x = g_.op("Flatten", "flatten", {kind == 2 ? g_.op("GlobalMaxPool", "pool", {x}) : x});
    return g_.op("Gemm", "gemm", {x, g_.weights({12, g_.extent(x, 1)}), g_.floats({12})},
                 {{{"transB", int64_t{1}}}});
  }

  GraphBuilder g_;
  bool quantized_;
  std::vector<ValueId> images_, outputs_;
};

struct Run {
  bool quantized;
  Precision float_type;
  double least_db;
  bool tuned;
  bool tokens = false;
};

// Fuses and overlaps whatever can be, faster or not.
void take_every_chance(Plan& plan, const Backend& backend) {
  const std::vector<Fusion> fusions = find_fusions(plan, backend);
  TimingCache gains;
  for (const Fusion& fusion : fusions) record_gain(fusion, 1, gains);
  apply_fusions(plan, fusions, gains);
  assign_lanes(plan, backend.traits().lanes);
}

std::vector<std::string> outline_of(const Plan& plan) {
  std::vector<std::string> lines;
  for (const Layer& layer : plan.layers)
    lines.push_back(fmt::format("{}, {}, lane {}", layer.name, layer.tactic, layer.lane));
  return lines;
}

void check_network(const std::shared_ptr<Backend>& backend, uint32_t seed, const Run& run) {
  const Graph original =
      run.tokens ? random_token_network(seed, run.quantized) : RandomNetwork(seed, run.quantized).build();
  Graph graph = original;
  simplify(graph);
  const PlanOptions options{.float_type = run.float_type};
  Plan plan = make_plan(graph, *backend, options);
  TimingCache cache;
  if (run.tuned) {
    Plan loaded = plan;
    tune_plan(plan, backend, cache, {}, options);
    EXPECT_EQ(apply_cache(loaded, *backend, tactics_of(plan, *backend)), 0) << "seed " << seed;
    EXPECT_EQ(outline_of(loaded), outline_of(plan)) << "seed " << seed;
  }
  if (!run.tuned && seed % 2 == 1) take_every_chance(plan, *backend);
  Runner runner(make_executable(backend, std::make_shared<const Plan>(std::move(plan))));
  for (const auto& [batch, length] : {std::pair{1, 1}, {3, 5}, {2, 0}, {0, 4}}) {
    if (!run.tokens && batch * length == 0) continue;
    Batch inputs = random_inputs(original, {{"batch", batch}, {"length", length}}, seed);
    if (run.tokens) inputs["ids"] = cast(inputs["ids"], DType::kInt64);
    EXPECT_GE(sqnr_db(evaluate_graph(original, inputs), runner.run(inputs)), run.least_db)
        << "seed " << seed << ", batch " << batch << ": " << join(operators_of(graph), " ");
  }
}

// OCTAVO_TEST_ROUNDS multiplies the number of seeds.
void check_networks(const std::shared_ptr<Backend>& backend, int count, const Run& run) {
  const char* rounds = std::getenv("OCTAVO_TEST_ROUNDS");
  const double seeds = std::ceil(count * (rounds != nullptr ? std::stod(rounds) : 1));
  parallel_for(static_cast<size_t>(seeds), 0, [&](size_t seed) {
    try {
      check_network(backend, seed, run);
    } catch (const Error& error) {
      ADD_FAILURE() << "seed " << seed << ": " << error.what();
    }
  });
}

TEST(RandomGraphs, QuantizedAreExactInGpuLayouts) {
  check_networks(make_reference_backend(), 300, {true, Precision::kFp32, INFINITY, true});
}

TEST(RandomGraphs, KeepTheirResultsInChains) {
  check_networks(make_reference_backend(/*fuses=*/true), 80, {true, Precision::kFp32, INFINITY, true});
  check_networks(make_reference_backend(/*fuses=*/true), 30, {false, Precision::kFp32, 100, true, true});
}

TEST(RandomGraphs, FloatAreCloseInGpuLayoutsWithFp16) {
  check_networks(make_reference_backend(), 100, {false, Precision::kFp16, 45, true});
}

TEST(RandomGraphs, QuantizedAreExactOnTheCpu) {
  check_networks(open_backend("cpu", 1), 300, {true, Precision::kFp16, INFINITY, false});
}

TEST(RandomGraphs, QuantizedAreExactOnTheCpuWhenTuned) {
  check_networks(open_backend("cpu", 1), 40, {true, Precision::kFp16, INFINITY, true});
}

TEST(RandomGraphs, FloatAreCloseOnTheCpu) {
  check_networks(open_backend("cpu", 1), 100, {false, Precision::kFp32, 100, false});
}

// After a normalization a value may lie next to a tie, so here a rounding can flip.
TEST(RandomGraphs, TokensAreCloseInGpuLayouts) {
  check_networks(make_reference_backend(), 100, {false, Precision::kFp32, 100, true, true});
  check_networks(make_reference_backend(), 100, {true, Precision::kFp32, 35, true, true});
  check_networks(make_reference_backend(), 100, {false, Precision::kFp16, 40, false, true});
  // Its outputs are probabilities below FP16's range.
  check_network(make_reference_backend(), 2287, {false, Precision::kFp16, 40, false, true});
}

TEST(RandomGraphs, TokensAreCloseOnTheCpu) {
  check_networks(open_backend("cpu", 1), 100, {false, Precision::kFp32, 90, false, true});
  check_networks(open_backend("cpu", 1), 100, {true, Precision::kFp32, 35, false, true});
}

TEST(RandomGraphs, DynamicQuantizationIsExactWithNoHostLayer) {
  GraphBuilder g;
  const ValueId x = g.op("Mul", "gain", {g.input("x", {Dim::symbol("batch"), 5}), g.scalar(0.3f)});
  const NodeId id =
      g.graph.add_node(make_node("DynamicQuantizeLinear", "quantize", {x}), {"codes", "scale", "zero"});
  const Graph graph = g.finish(std::vector(g.graph.node(id).outputs));
  for (const auto& backend : {make_reference_backend(), open_backend("cpu", 1)}) {
    const auto plan = std::make_shared<const Plan>(make_plan(graph, *backend, {}));
    for (const Layer& layer : plan->layers) EXPECT_NE(kind_of(layer), "host") << layer.name;
    Runner runner(make_executable(backend, plan));
    for (uint32_t seed = 0; seed < 40; ++seed) {
      const Batch inputs = random_inputs(graph, {{"batch", seed % 4}}, seed);
      EXPECT_EQ(sqnr_db(evaluate_graph(graph, inputs), runner.run(inputs)), INFINITY) << "seed " << seed;
    }
  }
}

TEST(RandomGraphs, AgreeOnTheGpu) {
  if (const std::string why = why_no_gpu(0); !why.empty()) GTEST_SKIP() << "needs a GPU: " << why;
  check_networks(open_backend("cuda", 0), 60, {true, Precision::kFp32, INFINITY, false});
  check_networks(open_backend("cuda", 0), 20, {false, Precision::kFp16, 45, false});
  check_networks(open_backend("cuda", 0), 20, {false, Precision::kFp16, 40, false, true});
}

}  // namespace
}  // namespace octavo::testing
