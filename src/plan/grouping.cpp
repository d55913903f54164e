// A group grows from its main node over element-wise readers, and keeps the longest stretch after which only
// one tensor is still needed. That takes in SiLU and spelled-out GELU without knowing them by name. A
// row may leave several.
#include "plan/grouping.h"

#include <algorithm>
#include <set>

#include "base/arrays.h"
#include "base/text.h"
#include "graph/found.h"
#include "plan/bound_tensors.h"
#include "plan/node_kinds.h"
#include "rewrite/rounding.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

using Kind = Group::Kind;

// Generated kernels take each as an argument.
constexpr size_t kMostNodes = 24, kMostTensors = 6;

class Grouper {
 public:
  Grouper(const Graph& graph, const Observer& observer)
      : graph_(graph), observer_(observer), order_(graph.order()), nodes_(graph.node_count()) {
    const std::vector<bool> bound = find_bound_nodes(graph);
    for (size_t i = 0; i < order_.size(); ++i) {
      const Node& node = graph.node(order_[i]);
      Facts& facts =
          nodes_[order_[i]] = {bound[order_[i]] ? std::nullopt : kind_of(graph, node), static_cast<int>(i)};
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
    groups_.reserve(order_.size());
    for (const NodeId id : products) start(id);
    // A product may round in the midst of its steps, but an unrounded path has the first claim.
    for (const bool through_roundings : {false, true})
      for (Group& group : groups_) grow(group, through_roundings);
    int reach = 0;
    for (const NodeId id : order_) {
      if (!is(id, Kind::kRow) && !is(id, Kind::kMatMul) && !is(id, Kind::kLookup)) continue;
      if (nodes_[id].position > reach) settled_ = nodes_[id].position;
      Group& group = start(id);
      grow(group, !is(id, Kind::kRow));
      if (group.kind == Kind::kRow) reach = std::max(reach, nodes_[group.nodes.back()].position);
    }
    for (const NodeId id : order_) {
      if (!nodes_[id].kind || nodes_[id].group != nullptr) continue;
      Group& group = start(id);
      if (group.kind == Kind::kMap) grow(group, false);
    }
    return in_running_order();
  }

 private:
  struct Facts {
    std::optional<NodeKind> kind;
    int position = 0;
    int depth = 0;  // The most products on a path to it.
    const Group* group = nullptr;
  };

  bool is(NodeId id, Kind kind) const { return nodes_[id].kind && nodes_[id].kind->kind == kind; }

  Group& start(NodeId id) {
    Group& group = groups_.emplace_back(Group{nodes_[id].kind->kind, {id}, {}, nodes_[id].kind->why_host});
    nodes_[id].group = &group;
    return group;
  }

  // The nodes that have to run before `id` can, with all of its group.
  std::vector<NodeId> needs_of(NodeId id) const {
    std::vector<NodeId> needs;
    const Group* group = nodes_[id].group;
    for (const NodeId member : group != nullptr ? group->nodes : std::vector{id}) {
      for (const ValueId input : graph_.node(member).inputs) {
        if (input == kNone) continue;
        const Value& value = graph_.value(input);
        const NodeId producer = value.symbolic && !is_from_data(*value.symbolic) ? kNone : value.producer;
        if (producer != kNone && (group == nullptr || nodes_[producer].group != group))
          needs.push_back(producer);
      }
    }
    return needs;
  }

  // By their last nodes, but a row that gives several results goes before all who read one.
  std::vector<Group> in_running_order() {
    std::vector<Group> ordered;
    std::vector<bool> done(nodes_.size());
    for (const NodeId last : order_) {
      if (nodes_[last].group == nullptr || nodes_[last].group->nodes.back() != last) continue;
      for (std::vector<NodeId> pending{last}; !pending.empty();) {
        const NodeId id = pending.back();
        const size_t waiting = pending.size();
        if (!done[id])
          std::ranges::copy_if(needs_of(id), std::back_inserter(pending),
                               [&](NodeId need) { return !done[need]; });
        if (pending.size() > waiting) continue;
        pending.pop_back();
        if (const Group* group = done[id] ? nullptr : nodes_[id].group) {
          for (const NodeId member : group->nodes) done[member] = true;
          finish(ordered.emplace_back(*group));
        }
        done[id] = true;
      }
    }
    return ordered;
  }

  // Whether the last of `members` reads something that itself waits for the others.
  bool waits_for_itself(const std::vector<NodeId>& members) const {
    const auto is_member = [&](NodeId id) { return std::ranges::find(members, id) != members.end(); };
    std::vector<NodeId> pending = needs_of(members.back());
    std::erase_if(pending, is_member);
    std::set<NodeId> seen;
    while (!pending.empty()) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (is_member(id)) return true;
      if (nodes_[id].position >= settled_ && seen.insert(id).second)
        std::ranges::copy(needs_of(id), std::back_inserter(pending));
    }
    return false;
  }

  bool made_by(const std::vector<NodeId>& members, ValueId value) const {
    return std::ranges::find(members, graph_.value(value).producer) != members.end();
  }

  bool made_by_quantizer(const std::vector<NodeId>& members, ValueId value) const {
    return graph_.producer(value, "QuantizeLinear") != nullptr && made_by(members, value);
  }

  // Whether a product's steps can read it: the same everywhere, the same in each channel, or a whole image.
  bool product_can_read(const Node& main, const Value& input) const {
    const Shape& result = graph_.value(main.output()).shape;
    if (input.shape == result && !input.constant) return true;
    const int skipped = static_cast<int>(result.size()) - input.rank();
    const int channels = is_matrix_product(main) ? static_cast<int>(result.size()) - 1 : 1;
    for (int axis = 0; axis < input.rank(); ++axis)
      if ((axis + skipped != channels && input.shape[axis] != 1) || is_from_data(input.shape[axis]))
        return false;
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
    if (is_pinned_to_float(node) && node.notes.precision != main.notes.precision)
      return "it is constrained to another precision";
    if (graph_.value(node.output()).shape != graph_.value(main.output()).shape)
      return "it broadcasts to a larger shape";
    const auto tensors = std::ranges::count_if(outside_inputs(kind, members),
                                               [&](ValueId id) { return graph_.constant(id).size() != 1; });
    if (members.size() > kMostNodes || static_cast<size_t>(tensors) > kMostTensors)
      return "the layer is full";
    for (const ValueId input : node.inputs)
      if (made_by_quantizer(members, input)) return "it reads codes as plain integers";
    if (kind == Kind::kRow && waits_for_itself(members))
      return "it also reads what is made from the layer's result";
    if ((kind == Kind::kProduct || kind == Kind::kMatMul) && !is_float(graph_.value(node.output()).dtype))
      return "a product stores neither truth values nor integers";
    if (kind != Kind::kProduct) return "";
    for (const ValueId input : data_inputs(graph_, node, Kind::kMap)) {
      const Value& value = graph_.value(input);
      if (!made_by(members, input) && (!is_float(value.dtype) || !product_can_read(main, value)))
        return fmt::format("{} is neither a whole float tensor nor one value for each channel",
                           quote(value.name));
    }
    return "";
  }

  // Whether one layer can store all that is read outside.
  bool is_closed(Kind kind, const std::vector<NodeId>& members) const {
    const std::vector<Stores> results = stores_of(graph_, members);
    size_t count = 0;
    for (const Stores& stores : results) count += stores.codes.size() + (stores.unrounded ? 1 : 0);
    return results.size() == 1 || (kind == Kind::kRow && count <= most_stores(kind));
  }

  // A DQ can be a step after its Q, or the load of a table whose codes nothing else reads.
  bool can_round(const Group& group, const std::vector<NodeId>& members, const Node& node) const {
    if (!rounding_of(graph_, &node) || members.size() >= kMostNodes) return false;
    return node.is("QuantizeLinear") || made_by_quantizer(members, node.input(0)) ||
           (group.kind == Kind::kLookup && members.size() == 1 &&
            graph_.only_reader(node.input(0)) != nullptr);
  }

  void grow(Group& group, bool through_roundings) {
    std::vector<NodeId> members = group.nodes;
    std::map<int, NodeId> frontier;
    const auto reach = [&](NodeId id) {
      for (const NodeId reader : graph_.value(graph_.node(id).output()).readers)
        frontier.emplace(nodes_[reader].position, reader);
    };
    const bool logs = observer_.detail && (through_roundings || group.kind != Kind::kProduct);
    const auto decline = [&](NodeId id, const std::string& reason) {
      if (logs)
        detail(observer_, fmt::format("declined to fuse {} into {}: {}", graph_.node(id).label(),
                                      graph_.node(members[0]).label(), reason));
    };
    for (reach(members.back()); !frontier.empty();) {
      const NodeId id = frontier.extract(frontier.begin()).mapped();
      const Node& node = graph_.node(id);
      const bool rounds = through_roundings && can_round(group, members, node);
      bool joins = nodes_[id].group == nullptr && (rounds || is(id, Kind::kMap));
      members.push_back(id);
      if (const std::string reason = rounds || !joins ? "" : why_apart(group.kind, members);
          !reason.empty()) {
        decline(id, reason);
        joins = false;
      }
      if (!joins) {
        members.pop_back();
        if (group.kind == Kind::kRow) continue;
        break;
      }
      if (!rounds && is_closed(group.kind, members)) group.nodes = members;
      reach(id);
    }
    for (size_t i = group.nodes.size(); i < members.size(); ++i)
      if (is(members[i], Kind::kMap)) decline(members[i], "others read the tensor before it");
    for (const NodeId id : group.nodes) nodes_[id].group = &group;
  }

  void finish(Group& group) const {
    group.inputs = outside_inputs(group.kind, group.nodes);
    std::erase_if(group.inputs,
                  [&](ValueId id) { return is_weight(graph_, id) || graph_.value(id).symbolic; });
    // The planner chooses each float tensor's stored type, so a lone Cast between floats has nothing to do.
    const Node& main = graph_.node(group.nodes[0]);
    if (group.kind == Kind::kMap && group.nodes.size() == 1 && main.is("Cast") &&
        is_float(graph_.value(main.input(0)).dtype) && is_float(graph_.value(main.output()).dtype))
      group.kind = Kind::kView;
    for (size_t i = 1; observer_.detail && i < group.nodes.size(); ++i)
      detail(observer_, fmt::format("fuse: {} into {}", graph_.node(group.nodes[i]).label(), main.label()));
  }

  const Graph& graph_;
  const Observer& observer_;
  std::vector<NodeId> order_;
  std::vector<Facts> nodes_;
  std::vector<Group> groups_;  // Never reallocated.
  int settled_ = 0;            // No row spans this position, so nothing before it waits for anything after.
};

}  // namespace

std::vector<Stores> stores_of(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::vector<Stores> results;
  for (const NodeId id : nodes) {
    const ValueId result = graph.node(id).output();
    Stores stores{.result = result, .unrounded = graph.is_output(result)};
    for (const NodeId reader : graph.value(result).readers) {
      if (std::ranges::find(nodes, reader) != nodes.end()) continue;
      const Node& node = graph.node(reader);
      if (node.is("QuantizeLinear") && rounding_of(graph, &node)) {
        stores.codes.push_back(node.output());
      } else {
        stores.unrounded = true;
      }
    }
    if (stores.unrounded || !stores.codes.empty() || id == nodes.back()) results.push_back(std::move(stores));
  }
  return results;
}

std::vector<Group> group_nodes(const Graph& graph, const Observer& observer) {
  return Grouper(graph, observer).run();
}

}  // namespace octavo
