#include "engine/sample_axes.h"

#include "ops/geometry.h"
#include "ops/recurrent.h"
#include "ops/rules.h"
#include "rewrite/repeats.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

int axis_attribute(const Node& node, int64_t otherwise, int rank) {
  return resolve_axis(node.attributes.integer("axis", otherwise), rank);
}

int reduced_axis(const Graph& graph, const Node& node, int axis) {
  Extents listed;
  if (is_any(node, {"ArgMax", "ArgMin"})) listed = {node.attributes.integer("axis", 0)};
  if (node.input(1) != kNone) listed = required_integers(graph.value(node.input(1)));
  if (listed.empty()) return node.attributes.integer("noop_with_empty_axes", 0) != 0 ? axis : kNone;
  const std::vector<int> axes = resolve_axes(listed, graph.value(node.input(0)).rank());
  if (std::ranges::count(axes, axis) > 0) return kNone;
  if (node.attributes.integer("keepdims", 1) != 0) return axis;
  return axis - static_cast<int>(std::ranges::count_if(axes, [&](int other) { return other < axis; }));
}

int multiplied_axis(const Graph& graph, const Node& node, size_t input, int axis) {
  if (input > 1) return kNone;
  if (node.is("Gemm")) {
    const bool flipped = node.attributes.integer(input == 0 ? "transA" : "transB", 0) != 0;
    const int side = static_cast<int>(input);
    return (axis == side) != flipped ? side : kNone;
  }
  const int rank = graph.value(node.input(input)).rank();
  const int summed = input == 0 ? rank - 1 : std::max(rank - 2, 0);
  if (axis == summed) return kNone;
  if (graph.value(node.input(1 - input)).rank() == 1) return axis < summed ? axis : axis - 1;
  return axis + graph.value(node.output()).rank() - rank;
}

int gathered_axis(const Graph& graph, const Node& node, size_t input, int axis) {
  const int gathered = axis_attribute(node, 0, graph.value(node.input(0)).rank());
  if (input == 1) return gathered + axis;
  if (axis == gathered) return kNone;
  return axis < gathered ? axis : axis + graph.value(node.input(1)).rank() - 1;
}

// GatherElements and GatherND, whose results begin with the axes of their indices.
int indexed_axis(const Graph& graph, const Node& node, size_t input, int axis) {
  const Shape &data = graph.value(node.input(0)).shape, &indices = graph.value(node.input(1)).shape;
  const int rank = static_cast<int>(indices.size());
  if (node.is("GatherElements"))
    return input == 1 || (axis != axis_attribute(node, 0, rank) && data[axis] == indices[axis]) ? axis
                                                                                                : kNone;
  if (input == 1) return axis < rank - 1 ? axis : kNone;
  const int64_t shared = node.attributes.integer("batch_dims", 0), end = shared + indices.back().value();
  if (axis < shared) return axis;
  return axis < end ? kNone : static_cast<int>(axis - end) + rank - 1;
}

// Of the sequence that a recurrent node gives. The standard operators have W before a Recurrence's other
// inputs.
int recurrent_axis(const Node& node, size_t input, int axis) {
  if (input == 0) return axis == 1 ? 2 : kNone;
  if (!node.is(Recurrence::kName)) --input;
  const bool by_sample = input == Recurrence::kInitialHidden || input == Recurrence::kInitialKept;
  return (input == Recurrence::kLengths ? axis == 0 : by_sample && axis == 1) ? 2 : kNone;
}

// For an operator whose result has the axes of input 0: whether positions along this one stay to themselves.
// An operator that is not named here is taken to mix them.
bool leaves_alone(const Graph& graph, const Node& node, int axis) {
  const Value& source = graph.value(node.input(0));
  if (is_any(node, {"Softmax", "LogSoftmax"})) return axis != axis_attribute(node, -1, source.rank());
  if (node.is("LayerNormalization")) return axis < axis_attribute(node, -1, source.rank());
  if (node.is("CumSum"))
    return axis != resolve_axis(required_integers(graph.value(node.input(1)))[0], source.rank());
  if (is_any(node, {"Slice", "Pad", "Resize"})) {
    if (source.shape[axis] != graph.value(node.output()).shape[axis]) return false;
    if (node.is("Slice")) {
      const std::optional<Slicing> slicing = slicing_of(graph, node);
      return slicing && slicing->steps[axis] == 1;
    }
    const std::optional<Resampling> tables = resampling_of(graph, node);
    return !tables || std::ranges::count(tables->axes, axis, &Resampling::Axis::axis) == 0;
  }
  return axis == 0 &&
         is_any(node, {"Conv", "ConvTranspose", "ConvInteger", "MaxPool", "AveragePool", "GlobalMaxPool",
                       "GlobalAveragePool", "BatchNormalization", "InstanceNormalization", "LRN"});
}

// DynamicQuantizeLinear takes one scale from all samples, but that changes only how they are rounded.
bool broadcasts(const Node& node, size_t input) {
  return node.op->elementwise != nullptr || (node.is("Gemm") && input == 2) ||
         (is_any(node, {"Expand", "QuantizeLinear", "DequantizeLinear"}) && input == 0) ||
         is_any(node, {"Identity", "Cast", "Mod", "Where", "And", "Or", "Not", "Equal", "Less", "LessOrEqual",
                       "Greater", "GreaterOrEqual", "DynamicQuantizeLinear"});
}

bool is_uniform_along(const Graph& graph, ValueId id, int axis) {
  const Value& value = graph.value(id);
  if (value.shape[axis] == Dim(1) || graph.producer(id, "ConstantOfShape") != nullptr) return true;
  if (const Node* expand = graph.producer(id, "Expand")) {
    const int before = axis - (value.rank() - graph.value(expand->input(0)).rank());
    return before < 0 || is_uniform_along(graph, expand->input(0), before);
  }
  return value.constant && repeats_along(value.constant, axis);
}

}  // namespace

SampleAxes::SampleAxes(const Graph& graph, const std::set<std::string>& inputs)
    : graph_(graph), axes_(graph.value_count(), kNone) {
  for (const ValueId id : graph.inputs()) {
    if (!inputs.contains(graph.value(id).name)) continue;
    axes_[id] = 0;
    batches_.push_back(graph.value(id).shape[0]);
  }
  for (const NodeId id : graph.order()) {
    if (follow(graph.node(id))) continue;
    mixer_ = &graph.node(id);
    break;
  }
}

bool SampleAxes::is_batch(const Dim& size) const { return std::ranges::count(batches_, size) > 0; }

int SampleAxes::beside_samples(const Node& node, size_t input) const {
  if (node.input(input) == kNone || of(node.output()) == kNone) return kNone;
  for (int axis = 0; axis < graph_.value(node.input(input)).rank(); ++axis)
    if (result_axis(node, input, axis) == of(node.output())) return axis;
  return kNone;
}

bool SampleAxes::follow(const Node& node) {
  if (node.is("Shape")) return true;
  int& result = axes_[node.output()];
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (of(node.inputs[i]) == kNone) continue;
    const int axis = result_axis(node, i, of(node.inputs[i]));
    if (axis == kNone || (result != kNone && result != axis)) return false;
    result = axis;
  }
  for (size_t i = 1; result != kNone && i < node.outputs.size(); ++i) {
    if (is_recurrent(node)) axes_[node.outputs[i]] = 1;
    if (node.is("MaxPool")) return false;  // Its indices count through the whole batch.
  }
  if (result == kNone && is_any(node, {"Expand", "ConstantOfShape"})) {
    // A copy for each sample, such as a decoder's first queries, may go a long way before it meets the data.
    const Shape& shape = graph_.value(node.output()).shape;
    for (int axis = 0; axis < std::ssize(shape) && result == kNone; ++axis) {
      if (!shape[axis].is_constant() && is_batch(shape[axis]) &&
          is_uniform_along(graph_, node.output(), axis))
        result = axis;
    }
    return true;
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const int axis = of(node.inputs[i]) == kNone ? beside_samples(node, i) : kNone;
    if (axis != kNone && !is_uniform_along(graph_, node.inputs[i], axis)) return false;
  }
  return true;
}

// kNone if the node joins, reduces or reorders the positions along that axis of its input.
int SampleAxes::result_axis(const Node& node, size_t input, int axis) const {
  const Value &source = graph_.value(node.input(input)), &result = graph_.value(node.output());
  if (node.late || !node.found.empty()) return kNone;
  if (broadcasts(node, input)) return axis + result.rank() - source.rank();
  if (is_any(node, {"Gemm", "MatMul", "MatMulInteger"})) return multiplied_axis(graph_, node, input, axis);
  if (is_recurrent(node)) return recurrent_axis(node, input, axis);
  if (node.is("Gather")) return gathered_axis(graph_, node, input, axis);
  if (is_any(node, {"GatherElements", "GatherND"})) return indexed_axis(graph_, node, input, axis);
  if (node.is("Concat")) return axis == axis_attribute(node, 0, result.rank()) ? kNone : axis;
  if (node.op->role == QuantRole::kQuantizer)
    return source.shape[axis] == Dim(1) ? kNone : axis_attribute(node, 1, result.rank());
  if (input > 0) return kNone;
  if (node.is("Transpose")) {
    const Extents order = permutation_of(graph_, node);
    return static_cast<int>(std::ranges::find(order, axis) - order.begin());
  }
  if (only_reshapes(node)) return reshaped_axis(source.shape, result.shape, axis);
  if (node.op->name.starts_with("Reduce") || is_any(node, {"ArgMax", "ArgMin"}))
    return reduced_axis(graph_, node, axis);
  return leaves_alone(graph_, node, axis) ? axis : kNone;
}

int SampleAxes::reshaped_axis(const Shape& from, const Shape& to, int axis) const {
  const Dim outer = product(Shape(from.begin(), from.begin() + axis));
  Dim before = 1;
  for (size_t i = 0; i < to.size(); ++i) {
    const auto divides = [&](const Dim& batch) { return exact_div(to[i], batch).has_value(); };
    if (before == outer && std::ranges::any_of(batches_, divides)) return static_cast<int>(i);
    before = before * to[i];
  }
  return kNone;
}

}  // namespace octavo
