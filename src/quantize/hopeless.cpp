#include "quantize/hopeless.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "graph/operator.h"
#include "quantize/error_terms.h"

namespace octavo {
namespace {

// A size that the inputs do not settle counts as 1.
double elements(const Shape& shape, Bindings& sizes) {
  const Dim count = product(shape);
  std::set<std::string> symbols;
  count.collect_symbols(symbols);
  for (const std::string& symbol : symbols) sizes.emplace(symbol, 1);
  return static_cast<double>(count.evaluate(sizes));
}

double multiply_adds(const Graph& graph, const Node& node, Bindings& sizes) {
  const Shape& input = graph.value(node.input(0)).shape;
  const Shape& result = graph.value(node.output()).shape;
  if (!is_convolution(node)) return elements(result, sizes) * elements({input.back()}, sizes);
  const Shape& weights = graph.value(node.input(1)).shape;
  return elements(node.is("Conv") ? result : input, sizes) *
         elements({weights.begin() + 1, weights.end()}, sizes);
}

}  // namespace

double estimate_sqnr(const Graph& graph, NodeId product, const SeenInput& input,
                     const ChannelWeights& importance) {
  const Node& node = graph.node(product);
  const Filters filters = filters_of(graph, node);
  const Tensor tensor = graph.constant(node.input(1));
  const float* weights = tensor.values<float>().data();
  std::vector<float> amax(filters.outputs);
  filters.for_each_window([&](int64_t output, int64_t channel, int64_t place) {
    amax[output] = std::max(amax[output], std::abs(weights[place] / input.factors[channel]));
  });
  double weight_noise = 0;
  for (size_t k = 0; k < amax.size(); ++k)
    weight_noise += importance[k] * kWeightErrorLeft * std::pow(amax[k] / 127, 2) / 12;
  const ChannelWeights gains = importance_of_inputs(graph, node, importance);

  constexpr size_t kMostRows = 256;
  std::vector<const uint16_t*> rows = input.sample->rows();
  rows.resize(std::min(rows.size(), kMostRows));
  std::vector<double> ratios;
  for (const uint16_t* row : rows) {
    double signal = 0, noise = 0;
    for (int64_t c = 0; c < filters.inputs; ++c) {
      const double value = input.rescaled(row[c], c), gain = gains[c] / std::pow(input.factors[c], 2);
      signal += gains[c] * std::pow(RowSample::widen(row[c]), 2);
      noise +=
          gain * std::pow(input.rounded(value) * input.grid.scale - value, 2) + weight_noise * value * value;
    }
    if (signal > 0 && noise > 0) ratios.push_back(signal / noise);
  }
  if (ratios.empty()) return INFINITY;
  const auto median = ratios.begin() + ratios.size() / 2;
  std::ranges::nth_element(ratios, median);
  return 10 * std::log10(*median);
}

std::map<NodeId, std::string> choose_hopeless(const Graph& graph, const std::map<NodeId, double>& estimates,
                                              const std::vector<NodeId>& int8_products, Bindings sizes) {
  constexpr double kHopeless = 20;
  // The second leaves room for attention, whose share grows if sequences are longer than in calibration.
  constexpr double kMostFloat = 0.098, kMostGivenUp = 0.06;
  double all = 0, floats = 0;
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (!is_convolution(node) && !node.is("MatMul") && !node.is("Gemm")) continue;
    const double own = multiply_adds(graph, node, sizes);
    all += own;
    if (std::ranges::count(int8_products, id) == 0) floats += own;
  }
  double allowed = std::min(kMostFloat * all - floats, kMostGivenUp * all);

  std::vector<std::pair<double, NodeId>> ranked;
  for (const auto& [id, sqnr] : estimates)
    if (sqnr < kHopeless && graph.node(id).notes.precision != Precision::kInt8) ranked.emplace_back(sqnr, id);
  std::ranges::sort(ranked);
  std::map<NodeId, std::string> reasons;
  for (const auto& [sqnr, id] : ranked) {
    const double own = multiply_adds(graph, graph.node(id), sizes);
    if (own > allowed) continue;
    allowed -= own;
    reasons[id] = fmt::format("{} has outliers that no smoothing tames: INT8 would leave about {:.0f} dB",
                              quote(graph.value(graph.node(id).input(0)).name), sqnr);
  }
  return reasons;
}

}  // namespace octavo
