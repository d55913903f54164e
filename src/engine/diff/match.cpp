#include "engine/diff/match.h"

#include <algorithm>

#include "base/disjoint_sets.h"
#include "base/text.h"
#include "graph/operator.h"

namespace octavo {
namespace {

std::vector<NodeId> working_nodes(const Graph& graph) {
  std::vector<NodeId> nodes = graph.order();
  std::erase_if(nodes, [&](NodeId id) { return graph.node(id).op->role == QuantRole::kQuantizer; });
  return nodes;
}

// Pairs those of the nodes that are still single and have one key.
template <class Key>
void pair_by(MatchedSide& a, MatchedSide& b, Key key) {
  std::multimap<std::string, NodeId> waiting;
  for (const NodeId id : working_nodes(b.side->graph))
    if (b.partners[id] == kNone) waiting.emplace(key(b.side->graph, b.side->graph.node(id)), id);
  for (const NodeId id : working_nodes(a.side->graph)) {
    const auto [first, last] = waiting.equal_range(key(a.side->graph, a.side->graph.node(id)));
    if (a.partners[id] != kNone || first == last) continue;
    a.partners[id] = first->second;
    b.partners[first->second] = id;
    waiting.erase(first);
  }
}

// An export keeps the graph's names, a rewrite keeps the origins, and other tools rename nodes but keep
// tensors.
void pair_nodes(MatchedSide& a, MatchedSide& b) {
  const auto typed = [](const Node& node, const std::string& name) {
    return fmt::format("{} {}", node.op->name, name);
  };
  pair_by(a, b, [&](const Graph&, const Node& node) { return typed(node, node.name); });
  pair_by(a, b, [&](const Graph&, const Node& node) {
    // ONNX Runtime's quantizer adds this to the nodes that it replaces.
    constexpr std::string_view kSuffix = "_quant";
    const std::string& name = user_name(node);
    return typed(node, name.substr(0, name.size() - (name.ends_with(kSuffix) ? kSuffix.size() : 0)));
  });
  pair_by(a, b,
          [&](const Graph& graph, const Node& node) { return typed(node, graph.value(node.output()).name); });
  pair_by(a, b, [](const Graph&, const Node& node) { return node.name; });
}

void find_foreign(MatchedSide& own, const Side& other) {
  const std::vector<std::string>& names = other.state().file.manifest.user_nodes;
  const std::set<std::string> known(names.begin(), names.end());
  for (const NodeId id : working_nodes(own.side->graph)) {
    const std::vector<std::string>& origins = own.side->graph.node(id).notes.origins;
    if (origins.empty()) continue;
    ++own.user_nodes;
    if (own.partners[id] == kNone &&
        std::ranges::none_of(origins, [&](const std::string& name) { return known.contains(name); }))
      own.foreign.push_back(id);
  }
}

// Numbers one engine's layers from `first`, and finds them by what they do.
struct LayerIndex {
  LayerIndex(const Side& side, int first) {
    std::set<std::string> working;
    for (const NodeId id : working_nodes(side.graph)) {
      const Node& node = side.graph.node(id);
      working.insert(node.notes.origins.begin(), node.notes.origins.end());
    }
    int number = first;
    for (const LayerInfo& layer : side.description.layers) {
      bool found = false;
      for (const std::string& node : layer.nodes) {
        if (!working.contains(node)) continue;
        by_node[node].push_back(number);
        found = true;
      }
      if (!found && (layer.kind == "reformat" || layer.kind == "packing")) {
        const std::string& name = layer.inputs[0].name;
        const ValueId id = side.graph.find_value(name);
        by_tensor[layer.kind + " " + (id == kNone ? name : side.graph.value(unrounded(side.graph, id)).name)]
            .push_back(number);
      } else if (!found) {
        by_node[layer.name].push_back(number);  // That of a node which Octavo added.
      }
      ++number;
    }
  }

  std::map<std::string, std::vector<int>> by_node, by_tensor;
};

// Joins the layers that two keys find. False if either finds none.
bool join_found(DisjointSets& sets, const std::map<std::string, std::vector<int>>& a,
                const std::string& a_key, const std::map<std::string, std::vector<int>>& b,
                const std::string& b_key) {
  const auto in_a = a.find(a_key), in_b = b.find(b_key);
  if (in_a == a.end() || in_b == b.end()) return false;
  for (const auto* layers : {&in_a->second, &in_b->second})
    for (const int layer : *layers) sets.join(layer, in_a->second[0]);
  return true;
}

void name_group(LayerDiff& group) {
  std::vector<std::string> names;
  for (const LayerInfo& layer : group.a.empty() ? group.b : group.a) names.push_back(layer.name);
  // One layer's name says more than a list.
  group.name = names.size() > 1 && group.b.size() == 1 ? group.b[0].name : join(names, ", ");
  std::set<std::string> listed;
  for (const auto* layers : {&group.a, &group.b})
    for (const LayerInfo& layer : *layers)
      for (const std::string& node : layer.nodes)
        if (listed.insert(node).second) group.nodes.push_back(node);
}

}  // namespace

const std::string& user_name(const Node& node) {
  return node.notes.origins.empty() ? node.name : node.notes.origins[0];
}

ValueId unrounded(const Graph& graph, ValueId id) {
  while (graph.value(id).producer != kNone) {
    const Node& node = graph.node(graph.value(id).producer);
    if (node.op->role != QuantRole::kQuantizer) break;
    id = node.input(0);
  }
  return id;
}

Match::Match(const Side& first, const Side& second) : a{&first}, b{&second} {
  for (MatchedSide* own : {&a, &b}) own->partners.assign(own->side->graph.node_count(), kNone);
  pair_nodes(a, b);
  find_foreign(a, second);
  find_foreign(b, first);

  const auto a_count = static_cast<int>(first.description.layers.size());
  const LayerIndex a_layers(first, 0), b_layers(second, a_count);
  DisjointSets sets(a_count + static_cast<int>(second.description.layers.size()));
  const auto join_nodes = [&](const std::string& in_a, const std::string& in_b) {
    if (!join_found(sets, a_layers.by_node, in_a, b_layers.by_node, in_b)) return;
    // Several nodes of an export may stand for one of the model's.
    const std::string common = a.shared.contains(in_a)   ? a.shared[in_a]
                               : b.shared.contains(in_b) ? b.shared[in_b]
                                                         : in_a;
    a.shared.emplace(in_a, common);
    b.shared.emplace(in_b, common);
  };
  for (const auto& [name, layers] : a_layers.by_node) join_nodes(name, name);
  for (const NodeId id : working_nodes(first.graph))
    if (a.partners[id] != kNone)
      join_nodes(user_name(first.graph.node(id)), user_name(second.graph.node(a.partners[id])));
  for (const auto& [key, layers] : a_layers.by_tensor)
    join_found(sets, a_layers.by_tensor, key, b_layers.by_tensor, key);

  std::map<int, int> group_of_set;
  int number = 0;
  for (MatchedSide* own : {&a, &b}) {
    const int start = number;
    for (const LayerInfo& layer : own->side->description.layers) {
      const auto [entry, added] = group_of_set.emplace(sets.find(number++), static_cast<int>(groups.size()));
      LayerDiff& group = added ? groups.emplace_back() : groups[entry->second];
      (own == &a ? group.a : group.b).push_back(layer);
      own->layer_groups.push_back(entry->second);
    }
    const Graph& graph = own->side->graph;
    const auto& by_node = (own == &a ? a_layers : b_layers).by_node;
    own->node_groups.assign(graph.node_count(), kNone);
    for (const NodeId id : working_nodes(graph))
      if (const auto found = by_node.find(user_name(graph.node(id))); found != by_node.end())
        own->node_groups[id] = own->layer_groups[found->second[0] - start];
  }
  for (LayerDiff& group : groups) name_group(group);
}

int Match::group_writing(const MatchedSide& own, ValueId id) {
  const Graph& graph = own.side->graph;
  // A node that Octavo added, such as a smoothing step, belongs to the layer before it.
  while (id != kNone) {
    const NodeId producer = graph.value(id).producer;
    if (producer == kNone) break;
    if (own.node_groups[producer] != kNone) return own.node_groups[producer];
    id = graph.node(producer).input(0);
  }
  return kNone;
}

}  // namespace octavo
