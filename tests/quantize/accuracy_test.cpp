// What `auto` adds to choosing ranges.
#include <cmath>

#include "quantize/equalize.h"
#include "quantize/net.h"
#include "quantize/weights.h"

namespace octavo {
namespace {

TEST(Weights, TheErrorsOfAWindowCancelAndZerosStay) {
  Net net;
  net.graph.add_output(net.conv("conv", net.input("x", {1, 8, 4, 4}), 8));
  const Tensor before = net.graph.constant(net.graph.find_value("conv_w"));
  const std::span<float> exact = before.values<float>();
  for (size_t i = 0; i < exact.size(); i += 4) exact[i] = 0;
  quantize_weights(net.graph, {{.product = 0, .balance_taps = true}});

  const std::vector<float> after =
      to_floats(weight_values(net.graph, node_named(net.graph, "conv").input(1)));
  const std::vector<double> amax = channel_amax(before, 0);
  for (size_t window = 0; window < 64; ++window) {
    const double step = amax[window / 8] / 127;
    double sum = 0;
    for (size_t i = 9 * window; i < 9 * window + 9; ++i) {
      EXPECT_LT(std::abs(after[i] - exact[i]), exact[i] == 0 ? 1e-30 : step);
      sum += after[i] - exact[i];
    }
    EXPECT_LT(std::abs(sum), 0.501 * step);
  }
}

TEST(Weights, TheBiasTakesBackTheMeanError) {
  for (const bool matrix : {false, true}) {
    Net net;
    const ValueId x = net.input("x", matrix ? Extents{1, 16} : Extents{1, 16, 1, 1});
    net.graph.add_output(matrix ? net.linear("product", x, 8) : net.conv("product", x, 8, 1, 2));
    const std::vector<Batch> mean = net.samples(1);
    const std::vector<float> means = to_floats(mean[0].at("x"));
    Graph plain = net.graph, corrected = net.graph;
    quantize_weights(plain, {{.product = 0}});
    quantize_weights(corrected, {{.product = 0, .input_means = {means.begin(), means.end()}}});
    EXPECT_LT(sqnr_db(net.graph, plain, mean), 60);
    EXPECT_GT(sqnr_db(net.graph, corrected, mean), 110);
  }
}

// As if each tensor's channels had peaks of 1, 1/2, 1/4 and so on.
Observations uneven_channels(const Graph& graph, const std::vector<std::string>& names) {
  Observations observations;
  for (const std::string& name : names) {
    const ValueId id = graph.find_value(name);
    const int channels = static_cast<int>(graph.value(id).shape[1].value());
    std::vector<float> values(20000 * static_cast<size_t>(channels));
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::ldexp(1.0F, -static_cast<int>(i % channels));
    observations.emplace(id, Observed{1, Histogram(channels, 3, 16)}).first->second.histogram.add(values);
  }
  return observations;
}

TEST(Equalization, ChangesNoResult) {
  Net net;
  const ValueId skip = net.conv_relu("stem", net.input("x", {1, 4, 4, 4}), 8);
  const ValueId grouped = net.op("Relu", "grouped_relu", {net.conv("grouped", skip, 8, 3, 2)});
  const ValueId sum = net.op("Add", "sum", {net.conv("depthwise", grouped, 8, 3, 8), skip});
  const ValueId weights = net.graph.add_constant("up_w", net.normal({8, 3, 2, 2}));
  const ValueId up =
      net.op("ConvTranspose", "up", {sum, weights}, {{{"group", int64_t{2}}, {"strides", Extents{2, 2}}}});
  const ValueId curved = net.op("Tanh", "tanh", {net.conv("last", up, 4)});
  net.graph.add_output(net.conv("head", curved, 4));

  Graph graph = net.graph;
  const ChannelFactors factors =
      equalize_channels(graph, uneven_channels(graph, {"x", "stem_relu", "grouped_relu", "up", "tanh"}), {});
  for (const char* name : {"stem_relu", "sum", "grouped_relu", "up"}) {
    const std::vector<float>& chosen = factors.at(graph.find_value(name));
    EXPECT_TRUE(chosen.front() == 1 && chosen.back() > 1.5) << name;
  }
  EXPECT_FALSE(factors.contains(graph.find_value("x")) || factors.contains(curved));
  EXPECT_GT(sqnr_db(net.graph, graph, net.samples(2)), 110);
}

TEST(Equalization, LeavesFixedTensorsAndTheirFamily) {
  Net net = residual_net();
  const Observations seen = uneven_channels(net.graph, {"stem_relu", "conv1_relu"});
  const ChannelFactors factors = equalize_channels(net.graph, seen, {net.graph.find_value("relu")});
  EXPECT_FALSE(factors.contains(net.graph.find_value("stem_relu")));
  EXPECT_TRUE(factors.contains(net.graph.find_value("conv1_relu")));
}

TEST(Auto, BeatsMinMaxWhereOneChannelIsLoud) {
  Net net;
  const ValueId wide = net.conv_relu("expand", net.input("x", {1, 4, 32, 32}), 8, 1);
  net.graph.add_output(net.conv("depthwise", wide, 8, 3, 8));
  for (float& weight : net.graph.constant(net.graph.find_value("expand_w")).values<float>().first(4))
    weight *= 30;
  for (float& weight : net.graph.constant(net.graph.find_value("depthwise_w")).values<float>().first(9))
    weight /= 30;
  const std::vector<Batch> samples = net.samples(256), held_out = net.samples(1);
  EXPECT_GT(sqnr_db(net.graph, net.calibrated(samples), held_out),
            sqnr_db(net.graph, net.calibrated(samples, {.calibrator = "minmax"}), held_out) + 6);
}

}  // namespace
}  // namespace octavo
