#include <cmath>

#include "plan/node_kinds.h"
#include "quantize/net.h"

namespace octavo {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

ValueId max_pool(Net& net, ValueId x) {
  return net.op("MaxPool", "pool", {x}, {{{"kernel_shape", Extents{3, 3}}, {"pads", Extents(4, 1)}}});
}

TEST(Placement, RoundsProductInputsAndSkipsOnce) {
  Net net = residual_net();
  for (const char* calibrator : {"auto", "minmax", "entropy", "percentile:99.99", "mse"}) {
    const Graph graph = net.calibrated(net.samples(64), {.calibrator = calibrator});
    EXPECT_THAT(rounded_tensors(graph), UnorderedElementsAre("x", "stem_relu", "conv1_relu", "relu"));
    EXPECT_EQ(node_named(graph, "add").input(1), node_named(graph, "conv1").input(0));
    EXPECT_EQ(input_grid(graph, "stem")->dtype, DType::kInt8);
    EXPECT_EQ(input_grid(graph, "conv1")->dtype, DType::kUInt8);
    EXPECT_THAT(node_named(graph, "conv2").notes.why, HasSubstr(calibrator));
    EXPECT_GT(sqnr_db(net.graph, graph, net.samples(2)), 25) << calibrator;
  }
}

TEST(Placement, TheSamplesOrderChangesNoBit) {
  Net net = residual_net();
  std::vector<Batch> samples = net.samples(200);
  const Graph first = net.calibrated(samples);
  std::ranges::reverse(samples);
  EXPECT_EQ(sqnr_db(first, net.calibrated(samples), net.samples(2)), INFINITY);
}

TEST(Placement, TiesScalesAcrossPoolsAndConcat) {
  Net net;
  const ValueId x = net.input("x", {1, 4, 6, 6});
  const ValueId a = net.conv_relu("a", x, 4), b = net.conv("b", a, 4);
  net.graph.add_output(
      net.conv("head", net.op("Concat", "concat", {max_pool(net, a), b}, {{{"axis", int64_t{1}}}}), 4));
  const Graph graph = net.calibrated(net.samples(8));
  const auto grid = input_grid(graph, "head");
  ASSERT_TRUE(grid);
  for (const auto& other : {input_grid(graph, "b"), input_grid(graph, "pool"), input_grid(graph, "concat", 0),
                            input_grid(graph, "concat", 1)})
    EXPECT_EQ(other, grid);
}

TEST(Placement, LeavesTheWayToAnOutputFloat) {
  Net net;
  const ValueId body = net.conv_relu("body", net.input("x", {1, 4, 6, 6}), 4);
  const ValueId joined =
      net.op("Concat", "concat", {net.conv("boxes", body, 4), max_pool(net, body)}, {{{"axis", int64_t{1}}}});
  net.graph.add_output(net.op("GlobalAveragePool", "logits", {joined}));
  const Graph graph = net.calibrated(net.samples(8));
  EXPECT_THAT(rounded_tensors(graph), UnorderedElementsAre("x", "body_relu"));
  EXPECT_FALSE(input_grid(graph, "pool"));
}

TEST(Placement, KeepsSqueezeAndExcitationInInt8) {
  Net net;
  const ValueId body = net.conv_relu("body", net.input("x", {1, 4, 6, 6}), 8);
  const ValueId gate =
      net.op("Sigmoid", "gate", {net.conv("excite", net.op("GlobalAveragePool", "squeeze", {body}), 8, 1)});
  net.graph.add_output(net.conv("head", net.op("Mul", "scaled", {body, gate}), 4));
  const Graph graph = net.calibrated(net.samples(300));
  EXPECT_THAT(rounded_tensors(graph), UnorderedElementsAre("x", "body_relu", "squeeze", "gate", "scaled"));
  EXPECT_GT(sqnr_db(net.graph, graph, net.samples(4)), 30);
}

TEST(Placement, AResidualStreamOfMatrixProductsStaysFloat) {
  Net net;
  const ValueId x = net.input("x", {1, 5, 16});
  const ValueId stream = net.op("Add", "first", {net.linear("a", x, 16), x});
  net.graph.add_output(net.op("Add", "second", {net.linear("b", stream, 16), stream}));
  const Graph graph = net.calibrated(net.samples(32));
  EXPECT_TRUE(input_grid(graph, "a") && input_grid(graph, "b"));
  EXPECT_FALSE(input_grid(graph, "first", 1) || input_grid(graph, "second", 1));
  EXPECT_GT(sqnr_db(net.graph, graph, net.samples(2)), 35);
}

TEST(Placement, AZeroPointOnlyWhereNothingPads) {
  for (const int size : {1, 3}) {
    Net net;
    net.graph.add_output(net.conv(
        "head", net.op("HardSwish", "act", {net.conv("conv", net.input("x", {1, 4, 6, 6}), 8)}), 4, size));
    EXPECT_EQ(input_grid(net.calibrated(net.samples(8)), "head")->zero_point != 0, size == 1);
    const auto grid = input_grid(net.calibrated(net.samples(8), {.symmetric = true}), "head");
    EXPECT_TRUE(grid->dtype == DType::kInt8 && grid->zero_point == 0);
  }
}

TEST(Placement, InventsNoRange) {
  for (const auto& [value, reason] : {std::pair{0.0F, "is zero"}, std::pair{INFINITY, "is infinite"}}) {
    Net net;
    net.graph.add_output(net.conv("good", net.input("x", {1, 4, 2, 2}), 4));
    net.graph.add_output(net.conv("bad", net.input("state", {1, 4, 2, 2}), 4));
    std::vector<Batch> samples = net.samples(2);
    for (Batch& sample : samples) std::ranges::fill(sample["state"].values<float>(), value);
    const Graph graph = net.calibrated(samples);
    EXPECT_THAT(rounded_tensors(graph), UnorderedElementsAre("x"));
    EXPECT_TRUE(graph.constant(node_named(graph, "bad").input(1)));
    EXPECT_THAT(node_named(graph, "bad").notes.why, AllOf(HasSubstr("'state'"), HasSubstr(reason)));
    net.notes("bad").precision = Precision::kInt8;
    EXPECT_THAT(refusal([&] { net.calibrated(samples); }), AllOf(HasSubstr("Conv 'bad'"), HasSubstr(reason)));
  }
}

TEST(Placement, RoundsPortsThatTheCallerHoldsAsCodes) {
  Net net = residual_net();
  const Graph graph =
      net.calibrated(net.samples(8), {.io_types = {{"x", DType::kUInt8}, {"head", DType::kInt8}}});
  EXPECT_EQ(input_grid(graph, "stem")->dtype, DType::kUInt8);
  EXPECT_EQ(graph.value(graph.outputs()[0]).name, "head");
  EXPECT_EQ(dequantized_from(graph, graph.outputs()[0])->dtype, DType::kInt8);
}

TEST(Placement, APartlyQuantizedModelKeepsItsScales) {
  Net net;
  const Rounding own{DType::kInt8, 0.05F, 3};
  net.graph.add_output(
      net.conv("head", net.conv_relu("conv", net.rounded(net.input("x", {1, 4, 6, 6}), own), 8), 4));
  const Graph graph = net.calibrated(net.samples(8));
  EXPECT_THAT(rounded_tensors(graph), UnorderedElementsAre("x", "conv_relu"));
  EXPECT_EQ(input_grid(graph, "conv"), own);
  EXPECT_TRUE(graph.producer(node_named(graph, "conv").input(1), "DequantizeLinear"));
}

// Each constraint, on a float model before calibration and on the Q/DQ model after it.
std::vector<Graph> constrained_both_ways(const std::string& node,
                                         const std::function<void(Notes&)>& constrain) {
  Net net = residual_net();
  const std::vector<Batch> samples = net.samples(8);
  Graph imported = net.calibrated(samples);
  constrain(imported.notes(imported.value(node_named(imported, node).output()).producer));
  remove_quantization(imported, false);
  constrain(net.notes(node));
  return {net.calibrated(samples), imported};
}

TEST(Constraints, FloatTakesOneNodesInputAndWeightRounding) {
  for (const Graph& graph :
       constrained_both_ways("conv1", [](Notes& notes) { notes.precision = Precision::kFp32; })) {
    EXPECT_EQ(graph.value(node_named(graph, "conv1").input(0)).name, "stem_relu");
    EXPECT_EQ(graph.constant(node_named(graph, "conv1").input(1)).dtype(), DType::kFloat32);
    EXPECT_TRUE(input_grid(graph, "add", 1) && input_grid(graph, "conv2"));
  }
}

TEST(Constraints, OutputPrecisionKeepsTheLayersResultUnrounded) {
  for (const Graph& graph :
       constrained_both_ways("conv2", [](Notes& notes) { notes.output_precision = Precision::kFp16; })) {
    EXPECT_THAT(rounded_tensors(graph), UnorderedElementsAre("x", "stem_relu", "conv1_relu"));
    EXPECT_THAT(node_named(graph, "head").notes.why, HasSubstr("'conv2'"));
  }
}

TEST(Removal, LeavesTheFloatModelWithRoundedWeights) {
  Net net = residual_net();
  Graph graph =
      net.calibrated(net.samples(8), {.calibrator = "minmax", .io_types = {{"head", DType::kInt8}}});
  remove_quantization(graph, true);
  EXPECT_FALSE(has_quantized_nodes(graph));
  EXPECT_GT(sqnr_db(net.graph, graph, net.samples(2)), 38);
}

TEST(Removal, BringsBackAReluThatSaturationStoodFor) {
  Net net;
  const ValueId sums = net.conv("conv", net.input("x", {1, 4, 6, 6}), 8);
  const Node dequantize =
      net.graph.node(net.graph.value(net.rounded(sums, {DType::kUInt8, 0.04F, 0})).producer);
  net.graph.add_output(
      net.op("DequantizeLinear", "y",
             {max_pool(net, dequantize.input(0)), dequantize.input(1), dequantize.input(2)}));
  net.graph.add_output(dequantize.output());
  Graph graph = net.graph;
  remove_quantization(graph, true);
  EXPECT_FALSE(has_quantized_nodes(graph));
  EXPECT_GT(sqnr_db(net.graph, graph, net.samples(2)), 35);
}

}  // namespace
}  // namespace octavo
