#include "plan/views.h"

#include "graph/operator.h"
#include "ops/found_views.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

std::optional<Operand> reshaped(Operand operand, const Shape& shape) {
  if (operand.shape == shape) return operand;
  std::optional<Shape> strides = reshaped_strides(operand.shape, operand.strides, shape);
  if (!strides) return {};
  operand.shape = shape;
  operand.strides = std::move(*strides);
  return operand;
}

}  // namespace

std::optional<Operand> view_forward(const Graph& graph, const Node& node, Operand input) {
  const Shape& shape = graph.value(node.output()).shape;
  const Shape strides = input.strides;
  if (node.op->name == "Expand") return broadcast(std::move(input), shape);
  if (node.attributes.has(kOnlyMeasures)) {
    input.strides.assign(shape.size(), 0);
  } else if (node.is("Transpose")) {
    const Extents order = permutation_of(graph, node);
    for (size_t axis = 0; axis < order.size(); ++axis) input.strides[axis] = strides[order[axis]];
  } else if (const std::optional<Slicing> slicing =
                 node.is("Slice") ? slicing_of(graph, node) : found_slicing(graph, node)) {
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      input.offset = input.offset + slicing->starts[axis] * strides[axis];
      if (shape[axis] != 1) input.strides[axis] = strides[axis] * slicing->steps[axis];
    }
  } else {
    return reshaped(std::move(input), shape);
  }
  input.shape = shape;
  return input;
}

std::optional<Operand> view_backward(const Graph& graph, const Node& node, Operand output) {
  const Shape& shape = graph.value(node.input(0)).shape;
  const Shape strides = output.strides;
  if (node.is("Slice") || node.is("Expand")) return {};
  if (node.is("Transpose")) {
    const Extents order = permutation_of(graph, node);
    for (size_t axis = 0; axis < order.size(); ++axis) output.strides[order[axis]] = strides[axis];
  } else {
    return reshaped(std::move(output), shape);
  }
  output.shape = shape;
  return output;
}

std::vector<Operand> concat_parts(const Graph& graph, const Node& concat, Operand output) {
  const int64_t rank = std::ssize(output.shape), axis = (concat.attributes.integer("axis") + rank) % rank;
  std::vector<Operand> parts;
  for (const ValueId input : concat.inputs) {
    output.shape = graph.value(input).shape;
    parts.push_back(output);
    output.offset = output.offset + output.shape[axis] * output.strides[axis];
  }
  return parts;
}

std::optional<Order> order_backward(const Graph& graph, const Node& node, const Order& order) {
  if (node.is("Expand")) return {};
  if (node.is("Transpose")) {
    const Extents permutation = permutation_of(graph, node);
    Order before = order;
    for (int& axis : before) axis = static_cast<int>(permutation[axis]);
    return before;
  }
  if (!only_reshapes(node)) return order;
  const Shape &from = graph.value(node.input(0)).shape, &to = graph.value(node.output()).shape;
  // With the innermost axis padded, it stays apart from its neighbours, and is found again even at size 1.
  for (const int64_t unit : {1024, 1})
    if (const auto strides = reshaped_strides(to, strides_for(to, order, unit), from))
      return order_of(from, *strides);
  return {};
}

}  // namespace octavo
