#include "quantize/placement.h"

#include <algorithm>

#include "base/text.h"
#include "graph/operator.h"
#include "quantize/filters.h"
#include "quantize/grid.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

// Three passes. Products decide for themselves. Then, forwards, we mark what follows from an INT8
// convolution. Then, backwards, a weightless group reads those tensors rounded if all that comes after it
// takes its result rounded: it then lies between INT8 layers, and not on the way to an output.
class Placer {
 public:
  Placer(const Graph& graph, const std::vector<Group>& groups, const Obstacles& obstacles)
      : graph_(graph),
        groups_(groups),
        obstacles_(obstacles),
        imported_(graph.value_count()),
        offered_(graph.value_count()) {}

  Placement place(const CodedPorts& ports) {
    mark_imported();
    for (const Group& group : groups_)
      if (group.kind == Group::Kind::kProduct) decide_product(group.nodes[0]);
    for (const auto& [id, dtype] : ports) offered_[id] = offered_[id] || graph_.is_input(id);
    for (const Group& group : groups_) mark_offered(group);
    for (const auto& [id, dtype] : ports)
      if (!graph_.is_input(id)) add_read(id, kNone, false);
    for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) add_reads(*group);
    for (const auto& [id, dtype] : ports)
      if (graph_.is_input(id)) round_for_all(id);
    std::ranges::reverse(result_.reads);
    apply_output_constraints();
    result_.int8_products.assign(int8_.begin(), int8_.end());
    return std::move(result_);
  }

 private:
  void mark_imported() {
    for (const NodeId id : graph_.order()) {
      const Node& node = graph_.node(id);
      const bool copied = keeps_grid(graph_, node) &&
                          std::ranges::all_of(copied_inputs(node), [&](ValueId in) { return imported_[in]; });
      for (const ValueId output : node.outputs) imported_[output] = copied || node.is("DequantizeLinear");
    }
  }

  std::string obstacle_to(NodeId id) const {
    const Node& node = graph_.node(id);
    if (is_pinned_to_float(node))
      return fmt::format("a constraint keeps it in {}", name_of(*node.notes.precision));
    if (graph_.value(node.input(0)).dtype != DType::kFloat32) return "only FP32 products are quantized";
    if (graph_.constant(node.input(0))) return "its input is a constant";
    std::string why = imported_[node.input(0)] ? "" : obstacles_.of_tensor(node.input(0));
    return why.empty() && !imported_[node.input(1)] ? obstacles_.of_weights(id) : why;
  }

  void decide_product(NodeId id) {
    const Node& node = graph_.node(id);
    if (role_of(graph_, node) != QuantRole::kProduct || graph_.value(node.output()).dtype == DType::kInt32)
      return;
    if (imported_[node.input(0)] && imported_[node.input(1)]) return;
    if (std::string why = obstacle_to(id); !why.empty()) {
      result_.why_float[id] = std::move(why);
      return;
    }
    int8_.insert(id);
    if (is_convolution(node)) offered_[node.input(0)] = true;  // It is stored rounded anyway.
  }

  bool can_pass_int8(const Group& group) const {
    using Kind = Group::Kind;
    if (group.kind != Kind::kPool && group.kind != Kind::kResample && group.kind != Kind::kMap &&
        group.kind != Kind::kView)
      return false;
    return std::ranges::all_of(group.nodes, [&](NodeId id) {
      const Node& node = graph_.node(id);
      return role_of(graph_, node) != QuantRole::kFloat && !is_pinned_to_float(node);
    });
  }

  bool forced(const Group& group) const {
    return std::ranges::any_of(
        group.nodes, [&](NodeId id) { return graph_.node(id).notes.precision == Precision::kInt8; });
  }

  bool has_offered_input(const Group& group) const {
    return std::ranges::any_of(group.inputs, [&](ValueId input) { return offered_[input]; });
  }

  void mark_offered(const Group& group) {
    const NodeId main = group.nodes[0];
    if ((int8_.contains(main) && is_convolution(graph_.node(main))) ||
        (can_pass_int8(group) && has_offered_input(group))) {
      for (const ValueId output : graph_.node(group.nodes.back()).outputs) offered_[output] = true;
    }
  }

  bool all_readers_round(const Group& group) const {
    bool any = false;
    for (const ValueId output : graph_.node(group.nodes.back()).outputs) {
      if (graph_.is_output(output) && !taken_.contains({output, kNone})) return false;
      any = any || graph_.is_output(output);
      for (const NodeId reader : graph_.value(output).readers) {
        const Node& node = graph_.node(reader);
        if (node.is("Shape") || node.is("Size")) continue;
        if (!node.is("QuantizeLinear") && !taken_.contains({output, reader})) return false;
        any = true;
      }
    }
    return any;
  }

  void add_read(ValueId value, NodeId reader, bool copies) {
    const Value& tensor = graph_.value(value);
    if (imported_[value] || tensor.constant || tensor.dtype != DType::kFloat32) return;
    if (!copies && !obstacles_.of_tensor(value).empty()) return;
    if (taken_.emplace(value, reader).second) result_.reads.push_back({value, reader, copies});
  }

  void round_for_all(ValueId value) {
    for (const NodeId reader : graph_.value(value).readers)
      if (!graph_.node(reader).is("QuantizeLinear")) add_read(value, reader, false);
  }

  void add_reads_of(const Group& group, ValueId value) {
    for (const NodeId id : group.nodes) {
      const Node& node = graph_.node(id);
      // The main operation's data and any operand of a step, but not a computed bias or a Resize's scales.
      const bool operand = node.op->elementwise ? std::ranges::count(node.inputs, value) > 0
                                                : std::ranges::count(copied_inputs(node), value) > 0;
      if (operand && !is_pinned_to_float(node)) add_read(value, id, false);
    }
  }

  void add_reads(const Group& group) {
    const NodeId main = group.nodes[0];
    const Node& node = graph_.node(main);
    if (int8_.contains(main)) {
      // What a matrix product adds is a residual stream, whose outliers INT8 cannot hold.
      if (!is_convolution(node)) return add_read(node.input(0), main, false);
      for (const ValueId input : group.inputs)
        if (offered_[input]) add_reads_of(group, input);
      return;
    }
    if (!can_pass_int8(group)) return;
    const bool between = has_offered_input(group) && all_readers_round(group);
    if (between && group.kind != Group::Kind::kMap && only_moves(graph_, node)) {
      for (const ValueId input : copied_inputs(node)) add_read(input, main, true);
      return;
    }
    const bool all = forced(group);
    for (const ValueId input : group.inputs)
      if (all || (between && offered_[input])) add_reads_of(group, input);
  }

  // Comes last, so that the constrained layer itself computes as it would have.
  void apply_output_constraints() {
    const std::map<ValueId, NodeId> unrounded = kept_unrounded(graph_, groups_);
    std::set<NodeId> floats;
    for (const Group& group : groups_) {
      const NodeId main = group.nodes[0];
      const Node& node = graph_.node(main);
      if (only_moves(graph_, node) && unrounded.contains(node.output())) floats.insert(main);
      const auto input = unrounded.find(node.input(0));
      if (input == unrounded.end() || int8_.erase(main) == 0) continue;
      result_.why_float[main] = why_unrounded(graph_.node(input->second));
      floats.insert(group.nodes.begin(), group.nodes.end());
    }
    std::erase_if(result_.reads, [&](const Read& read) {
      return unrounded.contains(read.value) || floats.contains(read.reader);
    });
  }

  const Graph& graph_;
  const std::vector<Group>& groups_;
  const Obstacles& obstacles_;
  std::vector<bool> imported_;  // By value: the model has rounded it itself.
  std::vector<bool> offered_;   // By value: an INT8 convolution reads it, or it follows from one.
  std::set<NodeId> int8_;
  std::set<std::pair<ValueId, NodeId>> taken_;
  Placement result_;
};

}  // namespace

std::vector<Group> rounding_groups(Graph graph) {
  for (const NodeId id : graph.order()) graph.notes(id).no_fuse = false;
  return group_nodes(graph);
}

Placement place_roundings(const Graph& graph, const std::vector<Group>& groups, const Obstacles& obstacles,
                          const CodedPorts& ports) {
  return Placer(graph, groups, obstacles).place(ports);
}

std::map<ValueId, NodeId> kept_unrounded(const Graph& graph, const std::vector<Group>& groups) {
  std::map<ValueId, NodeId> unrounded;
  for (const Group& group : groups) {
    NodeId cause = kNone;
    for (const NodeId id : group.nodes)
      if (graph.node(id).notes.output_precision) cause = id;
    const Node& last = graph.node(group.nodes.back());
    if (cause == kNone && only_moves(graph, last)) {
      for (const ValueId input : copied_inputs(last))
        if (unrounded.contains(input)) cause = unrounded[input];
    }
    if (cause == kNone) continue;
    for (const ValueId output : last.outputs) unrounded[output] = cause;
  }
  return unrounded;
}

std::string why_unrounded(const Node& constrained) {
  return fmt::format("its input comes from {}, whose result a constraint keeps unrounded",
                     constrained.label());
}

}  // namespace octavo
