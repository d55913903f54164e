// The factors and shifts that `auto` gives to channels.
#include "quantize/equalize.h"

#include <cmath>

#include "ops/evaluate.h"
#include "quantize/filters.h"
#include "quantize/net.h"
#include "rewrite/rewrite.h"

namespace octavo {
namespace {

using testing::HasSubstr;
using testing::UnorderedElementsAre;

ValueId norm(Net& net, const std::string& name, ValueId x) {
  const Extents channels{net.graph.value(x).shape.back().value()};
  return net.op("LayerNormalization", name,
                {x, net.graph.add_constant(name + "_gain", net.normal(channels, 0.1F, 1)),
                 net.graph.add_constant(name + "_shift", net.normal(channels, 0.1F))});
}

ValueId reshaped(Net& net, const std::string& name, ValueId x, const Extents& shape) {
  return net.op("Reshape", name,
                {x, net.graph.add_constant(name + "_to", integer_tensor({std::ssize(shape)}, shape))});
}

// One layer over 12 tokens of 32 channels. Its first norm feeds the residual stream, and its second does not.
Net encoder() {
  Net net;
  const ValueId x = norm(net, "norm1", net.input("x", {1, 12, 32}));
  const auto heads = [&](const std::string& name, const Extents& order) {
    const ValueId split = reshaped(net, name + "_split", net.linear(name, x, 32), {1, 12, 4, 8});
    return net.op("Transpose", name + "_heads", {split}, {{{"perm", order}}});
  };
  const ValueId q = heads("q", {0, 2, 1, 3}), k = heads("k", {0, 2, 3, 1}), v = heads("v", {0, 2, 1, 3});
  const ValueId eighth = net.graph.add_constant("eighth", float_tensor({}, {0.125F}));
  const ValueId scores = net.op("Mul", "scaled", {net.op("MatMul", "scores", {q, k}), eighth});
  const ValueId mixed = net.op("MatMul", "mixed", {net.op("Softmax", "softmax", {scores}), v});
  const ValueId tokens = net.op("Transpose", "tokens", {mixed}, {{{"perm", Extents{0, 2, 1, 3}}}});
  const ValueId sum =
      net.op("Add", "sum", {net.linear("project", reshaped(net, "context", tokens, {1, 12, 32}), 32), x});
  const ValueId wide = net.op("Gelu", "gelu", {net.linear("up", norm(net, "norm2", sum), 64)});
  net.graph.add_output(net.op("Add", "y", {net.linear("down", wide, 32), sum}));
  return net;
}

std::span<float> values_of(const Net& net, const std::string& constant) {
  return net.graph.constant(net.graph.find_value(constant)).values<float>();
}

// Gives random factors and shifts to the families of all that products read, and checks that neither the
// outputs change nor, once the record is undone, any inner tensor. Returns the tensors that were rescaled.
std::set<std::string> rescaled_exactly(Net& net, const std::set<ValueId>& fixed = {}) {
  Graph graph = net.graph;
  Observations observations;
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (has_float_filters(graph, node))
      observations.emplace(node.input(0),
                           Observed{channel_axis_of(graph, node), Histogram(1, 3, 16), Peaks()});
  }
  std::vector<Family> families = find_families(graph, rounding_groups(graph), {}, observations, fixed);
  for (Family& family : families) {
    for (const bool pinned : family.pinned)
      family.factors.push_back(pinned ? 1
                                      : (family.linear && family.factors.size() % 2 == 0 ? -1 : 1) *
                                            std::exp(to_floats(net.normal({}))[0]));
    family.shifts = to_floats(net.normal({family.members[0].count}));
  }
  const Rescalings rescalings = equalize_channels(graph, families);
  const std::vector<Batch> samples = net.samples(1);
  EXPECT_GT(sqnr_db(net.graph, graph, samples), 100);

  Graph model = net.graph;
  std::set<std::string> names;
  for (const auto& [name, rescaling] : rescalings) {
    names.insert(name);
    graph.add_output(graph.find_value(name));
    model.add_output(model.find_value(rescaling.model_tensor));
  }
  const Batch expected = evaluate_graph(model, samples[0]), actual = evaluate_graph(graph, samples[0]);
  for (const auto& [name, rescaling] : rescalings) {
    const Node* product = graph.producer(graph.find_value(name), "MatMul");
    if (product != nullptr && has_float_filters(graph, *product)) continue;
    EXPECT_THAT(to_floats(undo_rescaling(actual.at(name), rescaling)),
                testing::Pointwise(testing::FloatNear(1e-3F), to_floats(expected.at(rescaling.model_tensor))))
        << name;
  }
  return names;
}

TEST(Equalization, CrossesWhatCommutesWithAFactor) {
  Net net;
  const ValueId skip = net.conv_relu("stem", net.input("x", {1, 4, 4, 4}), 8);
  const ValueId grouped = net.op("Relu", "grouped_relu", {net.conv("grouped", skip, 8, 3, 2)});
  const ValueId sum = net.op("Add", "sum", {net.conv("depthwise", grouped, 8, 3, 8), skip});
  const ValueId weights = net.graph.add_constant("up_w", net.normal({8, 3, 2, 2}));
  const ValueId up =
      net.op("ConvTranspose", "up", {sum, weights}, {{{"group", int64_t{2}}, {"strides", Extents{2, 2}}}});
  const ValueId curved = net.op("HardSwish", "swish", {net.conv("last", up, 4)});
  const ValueId bounded = net.op("Clip", "clip", {net.conv("side", up, 4)});
  const ValueId joined = net.op("Concat", "joined", {bounded, curved}, {{{"axis", int64_t{1}}}});
  const ValueId pooled = net.op("GlobalAveragePool", "pool", {net.conv("head", joined, 4)});
  net.graph.add_output(net.linear("classes", net.op("Flatten", "flat", {pooled}), 3));
  EXPECT_THAT(rescaled_exactly(net),
              UnorderedElementsAre("stem", "stem_relu", "grouped", "grouped_relu", "depthwise", "sum", "up",
                                   "swish/smoothed", "joined", "head", "pool", "flat"));
}

TEST(Equalization, LeavesFixedTensorsAndTheirFamily) {
  Net net = residual_net();
  EXPECT_THAT(rescaled_exactly(net, {net.graph.find_value("relu")}),
              UnorderedElementsAre("conv1", "conv1_relu"));
}

TEST(Equalization, FoldsIntoNormsAndValuesAndLeavesTheResidualStream) {
  Net net = encoder();
  EXPECT_THAT(rescaled_exactly(net),
              UnorderedElementsAre("norm1/smoothed", "v", "v_bias", "v_split", "v_heads", "mixed", "tokens",
                                   "context", "norm2", "gelu/smoothed"));
}

TEST(Equalization, FindsTheValuesInAMergedProduct) {
  Net net;
  const ValueId merged = net.linear("qv", net.op("Softmax", "start", {net.input("x", {1, 4, 8})}), 12);
  const auto part = [&](const std::string& name, int64_t start, int64_t end) {
    const auto number = [&](int64_t value) {
      return net.graph.add_constant("", integer_tensor({1}, {value}));
    };
    return net.op("Slice", name, {merged, number(start), number(end), number(2)});
  };
  const ValueId scores = net.op("Softmax", "softmax", {part("q", 0, 4)});
  net.graph.add_output(net.linear("project", net.op("MatMul", "mixed", {scores, part("v", 4, 12)}), 8));
  EXPECT_THAT(rescaled_exactly(net), UnorderedElementsAre("qv", "qv_bias", "v", "mixed"));
}

double gain_over_minmax(Net& net, int samples) {
  const std::vector<Batch> seen = net.samples(samples), unseen = net.samples(4);
  return sqnr_db(net.graph, net.calibrated(seen), unseen) -
         sqnr_db(net.graph, net.calibrated(seen, {.calibrator = "minmax"}), unseen);
}

TEST(Auto, BeatsMinMaxWhereOneChannelIsLoud) {
  for (const char* activation : {"Relu", "HardSwish"}) {
    Net net;
    const ValueId wide =
        net.op(activation, "act", {net.conv("expand", net.input("x", {1, 4, 16, 16}), 8, 1)});
    net.graph.add_output(net.conv("depthwise", wide, 8, 3, 8));
    for (float& weight : values_of(net, "expand_w").first(4)) weight *= 30;
    for (float& weight : values_of(net, "depthwise_w").first(9)) weight /= 30;
    EXPECT_GT(gain_over_minmax(net, 64), 12) << activation;
  }
}

TEST(Auto, TurnsChannelsThatLeanToDifferentSides) {
  Net net;
  net.graph.add_output(
      net.conv("depthwise", net.conv("linear", net.input("x", {1, 4, 8, 8}), 8, 1), 8, 3, 8));
  for (size_t k = 0; k < 8; ++k) values_of(net, "linear_b")[k] = k % 2 == 0 ? 20 : -20;
  const Graph graph = net.calibrated(net.samples(16));
  const Rounding grid = input_grid(graph, "depthwise").value();
  EXPECT_TRUE(grid.dtype == DType::kUInt8 && grid.zero_point == 0);
  EXPECT_GT(sqnr_db(net.graph, graph, net.samples(2)), 40);
}

// As years or temperatures in kelvin do. The bias takes the offset away, so only the small part matters.
TEST(Auto, KeepsChannelsThatLieFarFromZero) {
  for (const float offset : {30.0F, 301.0F, 2020.0F}) {
    Net net;
    net.graph.add_output(net.linear("dense", net.input("x", {1, 16}), 8));
    for (size_t i = 0; i < 16 * 8; ++i)
      values_of(net, "dense_b")[i % 8] -= offset * values_of(net, "dense_w")[i];
    const auto samples = [&](int count) {
      std::vector<Batch> batches(count);
      for (Batch& batch : batches) batch["x"] = net.normal({1, 16}, 0.3F, offset);
      return batches;
    };
    const Graph graph = net.calibrated(samples(200));
    EXPECT_GT(sqnr_db(net.graph, graph, samples(32)), 33) << offset;
  }
}

Net encoder_with_outliers() {
  Net net = encoder();
  values_of(net, "norm2_gain")[3] = 30;
  values_of(net, "norm2_shift")[5] = -40;
  for (float& weight : values_of(net, "up_w").subspan(3 * 64, 3 * 64)) weight /= 30;
  values_of(net, "up_b")[0] = 100;
  for (float& weight : values_of(net, "down_w").first(32)) weight /= 100;
  return net;
}

TEST(Auto, MovesATransformersOutliersIntoItsWeights) {
  Net net = encoder_with_outliers();
  EXPECT_GT(gain_over_minmax(net, 32), 12);
  const Graph graph = net.calibrated(net.samples(32));
  EXPECT_EQ(rounded_tensors(graph).size(), 4);  // Q, K and V share one, and attention has none.
  EXPECT_THAT(rounded_tensors(graph), testing::IsSupersetOf({"norm2", "gelu/smoothed"}));
}

TEST(Auto, ExportsRangesThatFitTheUsersModel) {
  Net net = encoder_with_outliers();
  const Graph graph = net.with_ranges(exported_ranges(net.calibrated(net.samples(32))));
  EXPECT_THAT(rounded_tensors(graph), UnorderedElementsAre("norm1", "context", "norm2", "gelu"));
  EXPECT_GT(sqnr_db(net.graph, graph, net.samples(2)), 12);
}

TEST(Auto, LeavesAHopelessProductInFloatIfItIsSmall) {
  for (const int64_t others : {512, 16}) {
    // One token in 16 is huge in every channel, so no factor helps.
    Net net;
    const ValueId x = net.input("x", {1, 16, 16}), tame = net.input("tame", {1, 16, 16});
    net.graph.add_output(net.linear("spiky", x, 16));
    net.graph.add_output(net.linear("other", tame, others));
    const std::vector<Batch> samples = net.samples(16);
    for (const Batch& sample : samples)
      for (float& value : sample.at("x").values<float>().first(16)) value *= 300;
    Graph graph = net.calibrated(samples);
    EXPECT_TRUE(input_grid(graph, "other"));
    EXPECT_EQ(input_grid(graph, "spiky").has_value(), others == 16);
    if (others == 16) continue;
    EXPECT_THAT(node_named(graph, "spiky").notes.why, HasSubstr("outliers"));
    net.notes("spiky").precision = Precision::kInt8;
    EXPECT_TRUE(input_grid(net.calibrated(samples), "spiky"));
  }
}

// With equal, Gaussian channels there is nothing to gain, and factors that trusted so few peaks would clip.
TEST(Auto, CostsLittleWhereFewSamplesTellNothing) {
  Net net;
  net.graph.add_output(
      net.linear("head", net.op("Relu", "relu", {net.linear("hidden", net.input("x", {1, 64}), 64)}), 8));
  for (const int count : {1, 2, 8, 32}) {
    const std::vector<Batch> seen = net.samples(count), unseen = net.samples(64);
    EXPECT_GT(sqnr_db(net.graph, net.calibrated(seen), unseen),
              sqnr_db(net.graph, net.calibrated(seen, {.calibrator = "minmax"}), unseen) - 3)
        << count;
  }
}

}  // namespace
}  // namespace octavo
