#include "rewrite/recurrences.h"

#include "ops/control_flow.h"
#include "ops/evaluate.h"
#include "ops/recurrent.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

// Replaces one node. A Patch could not, since the new node has several outputs.
class RecurrenceEditor {
 public:
  RecurrenceEditor(Graph& graph, NodeId id)
      : graph_(graph),
        node_(graph.node(id)),
        dtype_(graph.value(node_.output()).dtype),
        weights_(evaluate(graph.value(node_.input(node_.is(Recurrence::kName) ? 1 : 2)).shape)),
        directions_(weights_[0]),
        rows_(weights_[1]) {}

  void split() {
    ValueId projected = add("MatMul", {node_.input(0), as_matrix(node_.input(1))});
    Node recurrence = node_;
    recurrence.op = &Recurrence::op();
    recurrence.inputs.erase(recurrence.inputs.begin() + 1);
    if (const ValueId biases = node_.input(3); biases != kNone) {
      const auto half = [&](int64_t first) {
        return add("Slice", {biases, integers({first}), integers({first + rows_}), integers({1})});
      };
      projected = add("Add", {projected, reshape(half(0), {directions_ * rows_})});
      recurrence.inputs[Recurrence::kBias] = half(rows_);
    }
    recurrence.inputs[Recurrence::kProjected] = projected;
    recurrence.attributes.values[Recurrence::kKind] = std::string(node_.op->name);
    if (const Tensor weights = graph_.constant(node_.input(2)))
      recurrence.attributes.values[Recurrence::kConstantWeights] = weights;
    // INT8, and the reasons for it or against it, concern only the product.
    recurrence.notes.why.clear();
    if (recurrence.notes.precision == Precision::kInt8) recurrence.notes.precision.reset();
    replace_with(std::move(recurrence));
  }

  void join() {
    const Projection projection = find_projection();
    Node whole =
        make_node(node_.attributes.text(Recurrence::kKind, ""), node_.name, node_.inputs, node_.attributes);
    whole.attributes.values.erase(Recurrence::kKind);
    whole.attributes.values.erase(Recurrence::kConstantWeights);
    whole.notes = node_.notes;
    merge_notes(whole.notes, projection.notes);
    const int64_t depth = graph_.value(projection.matrix).shape[0].value();
    whole.inputs[0] = projection.input;
    whole.inputs.insert(whole.inputs.begin() + 1,
                        reshape(add("Transpose", {projection.matrix}), {directions_, rows_, depth}));
    if (projection.bias != kNone || whole.input(3) != kNone) {
      const auto half = [&](ValueId bias) {
        return reshape(bias != kNone ? bias : constant(Tensor(dtype_, {directions_, rows_})),
                       {directions_, rows_});
      };
      whole = with_input(
          whole, 3, add("Concat", {half(projection.bias), half(whole.input(3))}, {{{"axis", int64_t{1}}}}));
    }
    replace_with(std::move(whole));
  }

 private:
  struct Projection {
    ValueId input, matrix, bias = kNone;
    Notes notes;
  };

  // If rewrites have left no product to take back, as of a constant input, W is the identity.
  Projection find_projection() {
    const int64_t width = directions_ * rows_;
    ValueId product = node_.input(Recurrence::kProjected), bias = kNone;
    if (const Node* sum = graph_.producer(product, "Add");
        sum && graph_.value(sum->input(1)).shape == Shape{width}) {
      product = sum->input(0);
      bias = sum->input(1);
    }
    if (const Node* matmul = graph_.producer(product, "MatMul")) {
      const Shape& matrix = graph_.value(matmul->input(1)).shape;
      if (matrix.size() == 2 && is_constant(matrix))
        return {matmul->input(0), matmul->input(1), bias, matmul->notes};
    }
    const Tensor identity(DType::kFloat32, {width, width});
    for (int64_t i = 0; i < width; ++i) identity.values<float>()[i * width + i] = 1;
    return {node_.input(Recurrence::kProjected), constant(cast(identity, dtype_))};
  }

  // Takes back the views that join() added: no DequantizeLinear has a scale for each filter of two
  // directions.
  ValueId as_matrix(ValueId weights) {
    const int64_t depth = graph_.value(weights).shape[2].value(), width = directions_ * rows_;
    const Node* reshaped = graph_.producer(weights, "Reshape");
    const Node* flipped = reshaped != nullptr ? graph_.producer(reshaped->input(0), "Transpose") : nullptr;
    if (flipped != nullptr && permutation_of(graph_, *flipped) == Extents{1, 0} &&
        graph_.value(flipped->input(0)).shape == Shape{depth, width})
      return flipped->input(0);
    return add("Transpose", {reshape(weights, {width, depth})});
  }

  // Views of constants are folded at once.
  ValueId add(std::string_view op_name, std::vector<ValueId> inputs, Attributes attributes = {}) {
    const NodeId id =
        graph_.add_node(part_of(node_, op_name, std::move(inputs), std::move(attributes)), {""});
    const Node node = graph_.node(id);
    std::vector<Tensor> arguments(node.inputs.size());
    std::ranges::transform(node.inputs, arguments.begin(),
                           [&](ValueId input) { return graph_.constant(input); });
    if (node.is("MatMul") ||
        !std::ranges::all_of(arguments, [](const Tensor& x) { return static_cast<bool>(x); }))
      return node.output();
    Tensor result(dtype_, evaluate(graph_.value(node.output()).shape));
    evaluate_node(node, arguments, {&result, 1});
    const std::string name = graph_.value(node.input(0)).name;
    graph_.prune(node.output());
    return graph_.add_constant(name, std::move(result));
  }
  ValueId constant(Tensor tensor) { return graph_.add_constant(node_.name + "_constant", std::move(tensor)); }
  ValueId integers(const Extents& values) { return constant(integer_tensor({std::ssize(values)}, values)); }
  ValueId reshape(ValueId x, const Extents& shape) {
    return graph_.value(x).shape == to_shape(shape) ? x : add("Reshape", {x, integers(shape)});
  }

  void replace_with(Node node) {
    const NodeId id = graph_.add_node(std::move(node), std::vector<std::string>(node_.outputs.size()));
    for (size_t i = 0; i < node_.outputs.size(); ++i) {
      const ValueId old = node_.outputs[i], with = graph_.node(id).outputs[i];
      for (const NodeId reader : std::vector(graph_.value(old).readers)) {
        const std::vector<ValueId>& inputs = graph_.node(reader).inputs;
        graph_.set_input(reader, std::ranges::find(inputs, old) - inputs.begin(), with);
      }
      for (size_t port = 0; graph_.is_output(old); ++port)
        if (graph_.outputs()[port] == old) graph_.set_output(port, with);
      graph_.swap_names(old, with);
    }
    graph_.prune(node_.output());
    graph_.rename_node(id, node_.name);
  }

  Graph& graph_;
  const Node node_;
  const DType dtype_;
  const Extents weights_;  // The shape of R.
  const int64_t directions_, rows_;
};

bool can_split_recurrence(const Graph& graph, const Node& node) {
  if (!is_recurrent(node) || node.is(Recurrence::kName)) return false;
  const Value& weights = graph.value(node.input(1));
  return weights.dtype != DType::kFloat64 && is_constant(weights.shape) && weights.shape[2] != 0 &&
         is_constant(graph.value(node.input(2)).shape) &&
         (node.input(3) == kNone || is_constant(graph.value(node.input(3)).shape));
}

}  // namespace

void split_recurrences(Graph& graph) {
  for (const NodeId id : graph.order())
    if (can_split_recurrence(graph, graph.node(id))) RecurrenceEditor(graph, id).split();
}

Graph with_whole_recurrences(Graph graph) {
  edit_graphs(graph, [](Graph& own) {
    for (const NodeId id : own.order())
      if (own.node(id).is(Recurrence::kName)) RecurrenceEditor(own, id).join();
  });
  return graph;
}

}  // namespace octavo
