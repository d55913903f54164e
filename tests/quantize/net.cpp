#include "quantize/net.h"

#include <cmath>

#include "backends/cpu/backend.h"
#include "base/files.h"
#include "data/scratch_folder.h"
#include "octavo/data.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "quantize/grid.h"
#include "rewrite/rewrite.h"

namespace octavo {
namespace {

Graph quantized(const Graph& as_read, QuantizeOptions options, const Observer& observer) {
  Graph graph = as_read;
  simplify(graph);
  options.as_read = &as_read;
  quantize_graph(graph, options, make_cpu_backend(1), observer);
  return graph;
}

}  // namespace

Tensor Net::normal(const Extents& shape, float deviation, float mean) {
  Tensor result(DType::kFloat32, shape);
  std::normal_distribution<float> draw(mean, deviation);
  for (float& value : result.values<float>()) value = draw(random_);
  return result;
}

ValueId Net::input(const std::string& name, const Extents& shape) {
  return graph.add_input(name, DType::kFloat32, to_shape(shape));
}

ValueId Net::op(std::string_view type, const std::string& name, std::vector<ValueId> inputs,
                Attributes attributes) {
  Node node = make_node(type, name, std::move(inputs), std::move(attributes));
  node.notes.origins = {name};
  return graph.node(graph.add_node(node, {name})).output();
}

ValueId Net::conv(const std::string& name, ValueId x, int64_t filters, int64_t size, int64_t groups) {
  const int64_t channels = graph.value(x).shape[1].value() / groups;
  const Tensor weights = normal({filters, channels, size, size}, std::sqrt(2.0F / (channels * size * size)));
  const ValueId w = graph.add_constant(name + "_w", weights);
  const ValueId b = graph.add_constant(name + "_b", normal({filters}, 0.1F));
  return op("Conv", name, {x, w, b}, {{{"pads", Extents(4, size / 2)}, {"group", groups}}});
}

ValueId Net::conv_relu(const std::string& name, ValueId x, int64_t filters, int64_t size) {
  return op("Relu", name + "_relu", {conv(name, x, filters, size)});
}

ValueId Net::linear(const std::string& name, ValueId x, int64_t columns) {
  const int64_t depth = graph.value(x).shape.back().value();
  const ValueId w = graph.add_constant(name + "_w", normal({depth, columns}, std::sqrt(1.0F / depth)));
  const ValueId sums = op("MatMul", name, {x, w});
  return op("Add", name + "_bias", {sums, graph.add_constant(name + "_b", normal({columns}, 0.1F))});
}

ValueId Net::rounded(ValueId x, const Rounding& grid) {
  const std::string name = graph.value(x).name;
  const ValueId scale = graph.add_constant(name + "_s", float_tensor({}, {grid.scale}));
  const ValueId zero = graph.add_constant(name + "_z", integer_tensor({}, {grid.zero_point}, grid.dtype));
  return op("DequantizeLinear", name + "_dq",
            {op("QuantizeLinear", name + "_q", {x, scale, zero}), scale, zero});
}

Notes& Net::notes(const std::string& node) {
  return graph.notes(graph.value(graph.find_value(node)).producer);
}

std::vector<Batch> Net::samples(int count, float mean) {
  std::vector<Batch> batches(count);
  for (Batch& batch : batches)
    for (const ValueId id : graph.inputs())
      batch[graph.value(id).name] = normal(evaluate(graph.value(id).shape), 1, mean);
  return batches;
}

Graph Net::calibrated(const std::vector<Batch>& samples, QuantizeOptions options) const {
  const std::shared_ptr<DataSource> data = make_data(samples);
  options.data = data.get();
  return quantized(graph, options, {});
}

Graph Net::with_ranges(const std::string& file, QuantizeOptions options, const Observer& observer) const {
  const ScratchFolder folder;
  const std::filesystem::path path = folder / "ranges.txt";
  write_file(path, file, "ranges file");
  options.ranges = path;
  return quantized(graph, options, observer);
}

Graph Net::calibrated_under(const std::string& file, const std::vector<Batch>& samples) const {
  const std::shared_ptr<DataSource> data = make_data(samples);
  return with_ranges(file, {.data = data.get()});
}

Net residual_net() {
  Net net;
  const ValueId skip = net.conv_relu("stem", net.input("x", {1, 4, 6, 6}), 8);
  const ValueId branch = net.conv("conv2", net.conv_relu("conv1", skip, 8), 8);
  net.graph.add_output(
      net.conv("head", net.op("Relu", "relu", {net.op("Add", "add", {branch, skip})}), 4, 1));
  return net;
}

const Node& node_named(const Graph& graph, const std::string& name) {
  for (const NodeId id : graph.order())
    if (graph.node(id).name == name) return graph.node(id);
  throw std::logic_error("no node is called " + name);
}

std::optional<Rounding> input_grid(const Graph& graph, const std::string& node, size_t index) {
  return dequantized_from(graph, node_named(graph, node).input(index));
}

std::vector<std::string> rounded_tensors(const Graph& graph) {
  std::vector<std::string> names;
  for (const NodeId id : graph.order())
    if (graph.node(id).is("QuantizeLinear")) names.push_back(graph.value(graph.node(id).input(0)).name);
  return names;
}

double sqnr_db(const Graph& expected, const Graph& actual, const std::vector<Batch>& samples) {
  double signal = 0, noise = 0;
  for (const Batch& sample : samples) {
    const Batch got = evaluate_graph(actual, sample);
    for (const auto& [name, tensor] : evaluate_graph(expected, sample)) {
      const std::span<float> want = tensor.values<float>(), have = got.at(name).values<float>();
      for (size_t i = 0; i < want.size(); ++i) {
        signal += std::pow(want[i], 2);
        noise += std::pow(want[i] - have[i], 2);
      }
    }
  }
  return 10 * std::log10(signal / noise);
}

std::string exported_ranges(const Graph& graph, const std::string& extension) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder / ("ranges" + extension);
  write_ranges(graph, path);
  return std::string(read_file(path, "ranges file").bytes);
}

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was refused";
}

}  // namespace octavo
