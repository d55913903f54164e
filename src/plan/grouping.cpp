// A group grows from its main node over element-wise readers, and keeps the longest stretch after which only
// one tensor is still needed. That takes in SiLU and spelled-out GELU without knowing them by name.
#include "plan/grouping.h"

#include <algorithm>

#include "base/arrays.h"
#include "base/text.h"
#include "plan/node_kinds.h"
#include "rewrite/rounding.h"

namespace octavo {
namespace {

using Kind = Group::Kind;

// Generated kernels take each as an argument.
constexpr size_t kMostNodes = 24, kMostTensors = 6;

class Grouper {
 public:
  Grouper(const Graph& graph, const Observer& observer)
      : graph_(graph), observer_(observer), order_(graph.order()), nodes_(graph.node_count()) {
    for (size_t i = 0; i < order_.size(); ++i) {
      const Node& node = graph.node(order_[i]);
      Facts& facts = nodes_[order_[i]] = {kind_of(graph, node), static_cast<int>(i)};
      for (const ValueId input : node.inputs)
        if (input != kNone && graph.value(input).producer != kNone)
          facts.depth = std::max(facts.depth, nodes_[graph.value(input).producer].depth);
      facts.depth += is(order_[i], Kind::kProduct) ? 1 : 0;
    }
  }

  std::vector<Group> run() {
    // An Add of two products goes to the one at the end of the longer branch; the other is the skip.
    std::vector<NodeId> products;
    std::ranges::copy_if(order_, std::back_inserter(products),
                         [&](NodeId id) { return is(id, Kind::kProduct); });
    std::ranges::sort(products, std::greater<>(),
                      [&](NodeId id) { return std::pair(nodes_[id].depth, nodes_[id].position); });
    std::vector<Group> groups;
    groups.reserve(order_.size());
    for (const NodeId id : products) groups.push_back(start(id));
    // A product may round in the midst of its steps, but an unrounded path has the first claim.
    for (const bool through_roundings : {false, true})
      for (Group& group : groups) grow(group, through_roundings);
    for (const NodeId id : order_) {
      if (!nodes_[id].kind || nodes_[id].taken) continue;
      Group& group = groups.emplace_back(start(id));
      if (group.kind == Kind::kMap) grow(group, false);
    }
    std::ranges::sort(groups, {}, [&](const Group& group) { return nodes_[group.nodes.back()].position; });
    for (Group& group : groups) finish(group);
    return groups;
  }

 private:
  struct Facts {
    std::optional<NodeKind> kind;
    int position = 0;
    int depth = 0;  // The most products on a path to it.
    bool taken = false;
  };

  bool is(NodeId id, Kind kind) const { return nodes_[id].kind && nodes_[id].kind->kind == kind; }

  Group start(NodeId id) {
    nodes_[id].taken = true;
    return {nodes_[id].kind->kind, {id}, {}, nodes_[id].kind->why_host};
  }

  bool made_by(const std::vector<NodeId>& members, ValueId value) const {
    return std::ranges::find(members, graph_.value(value).producer) != members.end();
  }

  // Whether a product's steps can read it: the same everywhere, the same in each channel, or a whole image.
  bool product_can_read(const Node& main, const Value& input) const {
    const Shape& result = graph_.value(main.output()).shape;
    if (input.shape == result && !input.constant) return true;
    const int skipped = static_cast<int>(result.size()) - input.rank();
    const int channels = is_matrix_product(main) ? static_cast<int>(result.size()) - 1 : 1;
    for (int axis = 0; axis < input.rank(); ++axis)
      if (axis + skipped != channels && input.shape[axis] != 1) return false;
    return true;
  }

  std::vector<ValueId> outside_inputs(Kind kind, const std::vector<NodeId>& members) const {
    std::vector<ValueId> inputs;
    for (const NodeId id : members) {
      for (const ValueId input : data_inputs(graph_, graph_.node(id), id == members[0] ? kind : Kind::kMap))
        if (!made_by(members, input) && std::ranges::find(inputs, input) == inputs.end())
          inputs.push_back(input);
    }
    return inputs;
  }

  // Empty if the last of `members`, an element-wise node, can join the others.
  std::string why_apart(Kind kind, const std::vector<NodeId>& members) const {
    const Node &main = graph_.node(members[0]), &node = graph_.node(members.back());
    if ((main.notes.no_fuse || node.notes.no_fuse) && main.notes.origins != node.notes.origins)
      return "--no-fuse keeps them apart";
    if (node.notes.precision && node.notes.precision != Precision::kInt8 &&
        node.notes.precision != main.notes.precision)
      return "it is constrained to another precision";
    if (graph_.value(node.output()).shape != graph_.value(main.output()).shape)
      return "it broadcasts to a larger shape";
    const auto tensors = std::ranges::count_if(outside_inputs(kind, members),
                                               [&](ValueId id) { return graph_.constant(id).size() != 1; });
    if (members.size() > kMostNodes || static_cast<size_t>(tensors) > kMostTensors)
      return "the layer is full";
    if (kind != Kind::kProduct) return "";
    if (graph_.value(node.output()).dtype == DType::kBool) return "a product does not store truth values";
    for (const ValueId input : data_inputs(graph_, node, Kind::kMap)) {
      const Value& value = graph_.value(input);
      if (!made_by(members, input) && (!is_float(value.dtype) || !product_can_read(main, value)))
        return fmt::format("{} is neither a whole float tensor nor one value for each channel",
                           quote(value.name));
    }
    return "";
  }

  // True if nothing outside reads what any but the last member writes.
  bool is_closed(const std::vector<NodeId>& members) const {
    for (size_t i = 0; i + 1 < members.size(); ++i) {
      const ValueId value = graph_.node(members[i]).output();
      if (graph_.is_output(value)) return false;
      for (const NodeId reader : graph_.value(value).readers)
        if (std::ranges::find(members, reader) == members.end()) return false;
    }
    return true;
  }

  void grow(Group& group, bool through_roundings) {
    std::vector<NodeId> members = group.nodes;
    std::map<int, NodeId> frontier;
    const auto reach = [&](NodeId id) {
      for (const NodeId reader : graph_.value(graph_.node(id).output()).readers)
        frontier.emplace(nodes_[reader].position, reader);
    };
    const bool logs = observer_.detail && (through_roundings || group.kind == Kind::kMap);
    const auto decline = [&](NodeId id, const std::string& reason) {
      if (logs)
        detail(observer_, fmt::format("declined to fuse {} into {}: {}", graph_.node(id).label(),
                                      graph_.node(members[0]).label(), reason));
    };
    for (reach(members.back()); !frontier.empty();) {
      const NodeId id = frontier.extract(frontier.begin()).mapped();
      const Node& node = graph_.node(id);
      const bool rounds = through_roundings && rounding_of(graph_, &node) && members.size() < kMostNodes;
      if (nodes_[id].taken || !(rounds || is(id, Kind::kMap))) break;
      members.push_back(id);
      if (const std::string reason = rounds ? "" : why_apart(group.kind, members); !reason.empty()) {
        decline(members.back(), reason);
        members.pop_back();
        break;
      }
      if (!rounds && is_closed(members)) group.nodes = members;
      reach(id);
    }
    for (size_t i = group.nodes.size(); i < members.size(); ++i)
      if (is(members[i], Kind::kMap)) decline(members[i], "others read the tensor before it");
    for (const NodeId id : group.nodes) nodes_[id].taken = true;
  }

  void finish(Group& group) const {
    group.inputs = outside_inputs(group.kind, group.nodes);
    std::erase_if(group.inputs,
                  [&](ValueId id) { return is_weight(graph_, id) || graph_.value(id).symbolic; });
    // The planner chooses each float tensor's stored type, so a lone Cast between floats has nothing to do.
    const Node& main = graph_.node(group.nodes[0]);
    if (group.kind == Kind::kMap && group.nodes.size() == 1 && main.is("Cast") &&
        is_float(graph_.value(main.input(0)).dtype))
      group.kind = Kind::kView;
    for (size_t i = 1; observer_.detail && i < group.nodes.size(); ++i)
      detail(observer_, fmt::format("fuse: {} into {}", graph_.node(group.nodes[i]).label(), main.label()));
  }

  const Graph& graph_;
  const Observer& observer_;
  std::vector<NodeId> order_;
  std::vector<Facts> nodes_;
};

}  // namespace

std::vector<Group> group_nodes(const Graph& graph, const Observer& observer) {
  return Grouper(graph, observer).run();
}

}  // namespace octavo
