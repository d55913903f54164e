#include "rewrite/rule.h"

#include <numeric>

#include "base/text.h"

namespace octavo {
namespace {

// Whether the node's result is needed for its shape alone. The planner drops such nodes.
bool only_measures(const Graph& graph, const Node& node, int depth = 12) {
  if (node.is("Shape")) return true;
  if (depth == 0 || node.outputs.size() != 1 || graph.is_output(node.output())) return false;
  return std::ranges::all_of(graph.value(node.output()).readers, [&](NodeId reader) {
    return only_measures(graph, graph.node(reader), depth - 1);
  });
}

}  // namespace

Node part_of(const Node& node, std::string_view op_name, std::vector<ValueId> inputs, Attributes attributes) {
  Node part =
      make_node(op_name, fmt::format("{}/{}", node.name, op_name), std::move(inputs), std::move(attributes));
  part.notes = node.notes;
  return part;
}

std::string why_not_merged(const Node& main, const Node& other) {
  constexpr size_t kMostOrigins = 256;  // Each merge copies them, so a long chain would take quadratic time.
  if (main.notes.origins.size() >= kMostOrigins) return "it does the work of many nodes already";
  if (main.notes.no_fuse || other.notes.no_fuse) return "--no-fuse keeps them apart";
  // A constraint to INT8 can pass to the main node, which has to be INT8 for it to hold at all.
  const bool passes = other.notes.precision == Precision::kInt8 && !main.notes.precision;
  const bool conflict = other.notes.precision && other.notes.precision != main.notes.precision && !passes;
  return conflict ? "they are constrained to different precisions" : "";
}

std::string why_not_fused(const Graph& graph, std::span<const Node* const> nodes) {
  const Node& last = *nodes.back();
  // One of the user's nodes, which was spelled out as it was read.
  const bool one = std::ranges::all_of(nodes, [&](const Node* node) {
    return !node->notes.origins.empty() && node->notes.origins == last.notes.origins;
  });
  for (const Node* node : nodes) {
    if (node->notes.no_fuse && !one) return "--no-fuse keeps them apart";
    const bool computes = !only_reshapes(*node) && node->op->role != QuantRole::kQuantizer;
    if (computes && node->notes.precision != last.notes.precision)
      return "they are constrained to different precisions";
    if (node == &last) break;
    const Value& written = graph.value(node->output());
    if (node->notes.output_precision && !one)
      return fmt::format("the type of {} is constrained", quote(written.name));
    const bool escapes =
        graph.is_output(node->output()) || std::ranges::any_of(written.readers, [&](NodeId id) {
          return std::ranges::count(nodes, &graph.node(id)) == 0 && !only_measures(graph, graph.node(id));
        });
    if (escapes) return fmt::format("others read {}", quote(written.name));
  }
  return "";
}

Node fused_from(std::span<const Node* const> nodes, std::string_view op_name, std::vector<ValueId> inputs,
                Attributes attributes) {
  Node whole = make_node(op_name, nodes.back()->name, std::move(inputs), std::move(attributes));
  whole.notes.precision = nodes.back()->notes.precision;
  for (const Node* node : nodes) merge_notes(whole.notes, node->notes);
  return whole;
}

const Node* sole_reader(const Graph& graph, ValueId value) {
  const Node* found = nullptr;
  for (const NodeId id : graph.value(value).readers) {
    const Node* reader = &graph.node(id);
    if (reader == found || only_measures(graph, *reader)) continue;
    if (found != nullptr) return nullptr;
    found = reader;
  }
  return graph.is_output(value) ? nullptr : found;
}

Node with_input(Node node, size_t index, ValueId input) {
  node.inputs.resize(std::max(node.inputs.size(), index + 1), kNone);
  node.inputs[index] = input;
  return node;
}

bool can_replace(const Graph& graph, ValueId old, ValueId with) {
  return !graph.is_output(old) || !(graph.is_input(with) || graph.is_output(with));
}

ValueId add_integers(Patch& patch, const std::string& name, const Extents& values) {
  return patch.add_constant(name, integer_tensor({static_cast<int64_t>(values.size())}, values));
}

ValueId add_cast(Patch& patch, const Graph& graph, ValueId value, DType dtype) {
  if (graph.value(value).dtype == dtype) return value;
  return patch.add_node(
      make_node("Cast", graph.value(value).name + "/Cast", {value}, {{{"to", static_cast<int64_t>(dtype)}}}));
}

bool is_any(const Node& node, std::initializer_list<std::string_view> op_names) {
  return !node.late && std::ranges::count(op_names, node.op->name) > 0;
}

std::optional<float> scalar_of(const Graph& graph, ValueId value) {
  const Tensor constant = graph.constant(value);
  return constant.size() == 1 ? std::optional(to_floats(constant)[0]) : std::nullopt;
}

bool all_equal(const Tensor& tensor, float value) {
  if (!tensor) return false;
  return visit_dtype(tensor.dtype(), [&]<class T>(T) {
    return std::ranges::all_of(tensor.values<T>(), [&](T x) { return static_cast<float>(x) == value; });
  });
}

bool only_reshapes(const Node& node) {
  return node.is("Reshape") || node.is("Flatten") || node.is("Squeeze") || node.is("Unsqueeze");
}

bool only_rearranges(const Node& node) { return node.is("Transpose") || only_reshapes(node); }

bool is_pinned_to_float(const Node& node) {
  return node.notes.precision && node.notes.precision != Precision::kInt8;
}

Extents permutation_of(const Graph& graph, const Node& transpose) {
  Extents reversed(graph.value(transpose.input(0)).rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return transpose.attributes.integers("perm", reversed);
}

}  // namespace octavo
