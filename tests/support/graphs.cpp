#include "support/graphs.h"

#include <bit>
#include <cmath>

#include "base/arrays.h"
#include "ops/registry.h"

namespace octavo::testing {
namespace {

Tensor random_multiples(std::mt19937& random, const Extents& shape, float step, int reach) {
  Tensor tensor(DType::kFloat32, shape);
  for (float& value : tensor.values<float>())
    value = step * static_cast<float>(static_cast<int>(random() % (2 * reach + 1)) - reach);
  return tensor;
}

}  // namespace

ValueId GraphBuilder::input(const std::string& name, Shape shape) {
  return graph.add_input(name, DType::kFloat32, std::move(shape));
}

ValueId GraphBuilder::op(std::string_view op_name, const std::string& name, std::vector<ValueId> inputs,
                         Attributes attributes) {
  const NodeId id =
      graph.add_node(make_node(op_name, name, std::move(inputs), std::move(attributes)), {name + "_out"});
  graph.notes(id).origins = {graph.node(id).name};
  return graph.node(id).output();
}

ValueId GraphBuilder::integers(const Extents& values) {
  return graph.add_constant("integers", integer_tensor({static_cast<int64_t>(values.size())}, values));
}

ValueId GraphBuilder::scalar(float value) { return graph.add_constant("scalar", float_tensor({}, {value})); }

ValueId GraphBuilder::floats(const Extents& shape, float step, int reach) {
  return graph.add_constant("floats", random_multiples(random, shape, step, reach));
}

ValueId GraphBuilder::round(ValueId x, float scale, int zero_point, DType dtype) {
  const ValueId step = scalar(scale),
                zero = graph.add_constant("zero", integer_tensor({}, {zero_point}, dtype));
  return op("DequantizeLinear", "dq", {op("QuantizeLinear", "q", {x, step, zero}), step, zero});
}

ValueId GraphBuilder::weights(const Extents& shape, int axis) {
  // Results stay about as large as the inputs.
  const auto depth = static_cast<uint64_t>(element_count(shape) / shape[axis]);
  const float step = std::ldexp(1.0f, -2 - static_cast<int>(std::bit_width(depth)) / 2);
  if (!quantized) return floats(shape, step, 7);
  std::vector<float> scales(shape[axis]);
  for (float& scale : scales) scale = step / static_cast<float>(pick(1, 2));
  return op("DequantizeLinear", "weight_dq",
            {graph.add_constant("codes", cast(random_multiples(random, shape, 1, 7), DType::kInt8)),
             graph.add_constant("scales", float_tensor({shape[axis]}, scales))},
            {{{"axis", int64_t{axis}}}});
}

ValueId GraphBuilder::conv(const std::string& name, ValueId x, int filters, int size, Attributes attributes) {
  attributes.values.emplace("pads", Extents(4, size / 2));
  const ValueId kernel = weights({filters, extent(x, 1) / attributes.integer("group", 1), size, size});
  return op("Conv", name, {x, kernel, floats({filters}, 0.125f)}, std::move(attributes));
}

Graph GraphBuilder::finish(const std::vector<ValueId>& outputs) {
  for (const ValueId output : outputs) graph.add_output(output);
  return graph;
}

Batch random_inputs(const Graph& graph, const Bindings& bindings, uint32_t seed) {
  std::mt19937 random(seed);
  Batch inputs;
  for (const ValueId id : graph.inputs())
    inputs[graph.value(id).name] =
        random_multiples(random, evaluate(graph.value(id).shape, bindings), 0.125f, 24);
  return inputs;
}

std::vector<std::string> operators_of(const Graph& graph) {
  std::vector<std::string> names;
  for (const NodeId id : graph.order()) names.emplace_back(graph.node(id).op->name);
  return names;
}

double sqnr_db(const Batch& expected, const Batch& actual) {
  double worst = INFINITY;
  for (const auto& [name, want] : expected) {
    const auto got = actual.find(name);
    if (got == actual.end() || got->second.dtype() != want.dtype() || got->second.shape() != want.shape())
      return -1000;
    const std::vector<float> a = to_floats(want), b = to_floats(got->second);
    double signal = 0, noise = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      signal += double{a[i]} * a[i];
      noise += (double{a[i]} - b[i]) * (double{a[i]} - b[i]);
    }
    if (std::isnan(noise)) return -1000;
    if (noise > 0) worst = std::min(worst, 10 * std::log10(signal / noise));
  }
  return worst;
}

}  // namespace octavo::testing
