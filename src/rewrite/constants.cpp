// Computes at build time what does not depend on the inputs.
#include "ops/control_flow.h"
#include "ops/evaluate.h"
#include "ops/folding.h"
#include "ops/random.h"
#include "rewrite/rounding.h"
#include "rewrite/rules.h"

namespace octavo {
namespace {

// Where `axis` of `from` stands in `to`, which has the same elements in the same order.
std::optional<int64_t> axis_after_reshape(const Extents& from, int64_t axis, const Extents& to) {
  const int64_t stride = dense_strides(from)[axis];
  const Extents strides = dense_strides(to);
  for (size_t i = 0; i < to.size(); ++i)
    if (to[i] == from[axis] && strides[i] == stride) return i;
  return {};
}

// The view, applied to the codes.
std::optional<Patch> view_codes(const Site& site, const Node& dequantize) {
  if (!is_constant(site.output().shape)) return {};
  const Tensor codes = site.graph.constant(dequantize.input(0));
  const Extents shape = evaluate(site.output().shape);
  const Extents order = site.node.is("Transpose") ? permutation_of(site.graph, site.node) : Extents{};
  Node moved = dequantize;
  if (site.graph.constant(dequantize.input(1)).size() > 1) {
    const int64_t axis = (dequantize.attributes.integer("axis", 1) + codes.rank()) % codes.rank();
    const std::optional<int64_t> after = order.empty() ? axis_after_reshape(codes.shape(), axis, shape)
                                                       : std::ranges::find(order, axis) - order.begin();
    if (!after) return {};
    moved.attributes.values["axis"] = *after;
  }
  Patch patch(site.graph);
  moved.inputs[0] = patch.add_constant(site.output().name + "_codes",
                                       order.empty() ? codes.reshaped(shape) : transposed(codes, order));
  patch.replace(site.node.output(), patch.add_node(moved));
  return patch;
}

// A table with one scale keeps its 8 bits, and only the rows that are read become real values.
Patch gather_codes(const Site& site, const Node& dequantize) {
  Patch patch(site.graph);
  Node moved = with_input(dequantize, 0, patch.add_node(with_input(site.node, 0, dequantize.input(0))));
  moved.attributes = {};
  for (ValueId& parameter : std::span(moved.inputs).subspan(1))
    parameter =
        patch.add_constant(site.graph.value(parameter).name, site.graph.constant(parameter).reshaped({}));
  patch.replace(site.node.output(), patch.add_node(moved));
  return patch;
}

}  // namespace

std::optional<Patch> fold_constants(const Site& site) {
  const Graph& graph = site.graph;
  const Node& node = site.node;
  Patch patch(graph);
  if (const Value& sizes = site.output();
      node.outputs.size() == 1 && sizes.symbolic && is_constant(*sizes.symbolic)) {
    const Tensor values = integer_tensor(evaluate(sizes.shape), evaluate(*sizes.symbolic), sizes.dtype);
    patch.replace(node.output(), patch.add_constant(sizes.name, values));
    return patch;
  }
  // Whether weights stay quantized is for their readers to say.
  if (node.is("DequantizeLinear") && !graph.is_output(node.output())) return {};
  // Other shapes hold the names of its sizes by now.
  if (!node.found.empty()) return {};
  // A Loop may never end.
  if (draws_numbers(node) || has_bodies(node)) return {};
  std::vector<Tensor> inputs, outputs;
  for (const ValueId input : node.inputs)
    if (input != kNone && !graph.constant(input)) return {};
  if (!can_fold(graph, node))
    return site.decline("the result is much larger than its inputs, or too much work");
  for (const ValueId input : node.inputs) inputs.push_back(graph.constant(input));
  for (const ValueId output : node.outputs) {
    const Value& value = graph.value(output);
    if (!is_constant(value.shape)) return {};
    outputs.emplace_back(value.dtype, evaluate(value.shape));
  }
  evaluate_node(node, inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    patch.replace(node.outputs[i], patch.add_constant(graph.value(node.outputs[i]).name, outputs[i]));
  return patch;
}

// Only a product's weights stay behind their DQ. A view or a Gather of them is applied to the codes, and any
// other reader gets real values.
std::optional<Patch> settle_quantized_constant(const Site& site) {
  const Graph& graph = site.graph;
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    const ValueId input = site.node.inputs[i];
    const Node* dequantize = graph.producer(input, "DequantizeLinear");
    if (dequantize == nullptr || !is_weight(graph, input)) continue;
    if (i == 1 && site.node.op->role == QuantRole::kProduct &&
        is_8bit(graph.value(dequantize->input(0)).dtype))
      continue;
    if (i == 0 && only_rearranges(site.node))
      if (auto patch = view_codes(site, *dequantize)) return patch;
    if (i == 0 && site.node.is("Gather") && graph.constant(dequantize->input(1)).size() == 1)
      return gather_codes(site, *dequantize);
    Patch patch(graph);
    const ValueId real = patch.add_constant(graph.value(input).name, weight_values(graph, input));
    if (graph.value(input).readers.size() == 1) {
      patch.replace(input, real);
    } else {
      patch.rewire(site.id, i, real);
    }
    return patch;
  }
  return {};
}

}  // namespace octavo
