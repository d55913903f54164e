// A rule looks at one node and returns a patch, or nothing. Only the driver changes the graph.
#pragma once

#include <span>

#include "base/arrays.h"
#include "graph/patch.h"
#include "ops/registry.h"

namespace octavo {

struct Site {
  const Graph& graph;
  NodeId id;
  const Node& node;
  std::string& declined;

  const Value& input(size_t index) const { return graph.value(node.input(index)); }
  const Value& output() const { return graph.value(node.output()); }
  // For a near miss: `--verbose` shows the reason.
  std::nullopt_t decline(std::string reason) const {
    declined = std::move(reason);
    return std::nullopt;
  }
};

struct Rule {
  std::string_view name;
  std::optional<Patch> (*apply)(const Site&);
};

// Applies the rules, earlier ones first, until none matches.
void apply_rules(Graph& graph, std::span<const Rule> rules, const Observer& observer);

// A node of another operator that does part of the work of `node`, and so carries its notes.
Node part_of(const Node& node, std::string_view op_name, std::vector<ValueId> inputs,
             Attributes attributes = {});
// Empty unless the user's constraints forbid `main` to do the work of `other` as well.
std::string why_not_merged(const Node& main, const Node& other);
// Empty if one node can stand for `nodes`, of which the last writes the result: nothing else reads what the
// others write, and the user's constraints treat them all alike.
std::string why_not_fused(const Graph& graph, std::span<const Node* const> nodes);
// That node, with the name of the last and the notes of all.
Node fused_from(std::span<const Node* const> nodes, std::string_view op_name, std::vector<ValueId> inputs,
                Attributes attributes = {});
// As Graph::only_reader(), but nodes that lead only to a Shape do not count.
const Node* sole_reader(const Graph& graph, ValueId value);
// `node` on other inputs.
Node with_input(Node node, size_t index, ValueId input);
// Whether Patch::replace(old, with) may be used: two of the caller's tensors cannot become one.
bool can_replace(const Graph& graph, ValueId old, ValueId with);
ValueId add_integers(Patch& patch, const std::string& name, const Extents& values);
// `value` itself if it has that type.
ValueId add_cast(Patch& patch, const Graph& graph, ValueId value, DType dtype);
bool is_any(const Node& node, std::initializer_list<std::string_view> op_names);
// The number in a constant of one element.
std::optional<float> scalar_of(const Graph& graph, ValueId value);
// False for no tensor.
bool all_equal(const Tensor& tensor, float value);
// Reshape, Flatten, Squeeze and Unsqueeze.
bool only_reshapes(const Node& node);
// Those, and Transpose.
bool only_rearranges(const Node& node);
// The user has constrained it to FP16 or FP32.
bool is_pinned_to_float(const Node& node);
Extents permutation_of(const Graph& graph, const Node& transpose);

}  // namespace octavo
