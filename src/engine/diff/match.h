// Pairs the nodes of two engines' graphs, and through them their layers. Q and DQ nodes pair nothing, since
// several layers share one, and a model and its export have different ones.
#pragma once

#include <map>
#include <set>

#include "engine/diff/side.h"

namespace octavo {

// What is known of one engine, in terms of the other.
struct MatchedSide {
  const Side* side = nullptr;
  std::vector<NodeId> partners;   // By node: the other graph's, or kNone.
  std::vector<int> node_groups;   // By node: the group that does its work, or kNone.
  std::vector<int> layer_groups;  // By layer of the description.
  std::vector<NodeId> foreign;    // The user's nodes that the other model lacks.
  int user_nodes = 0;             // How many there are in all, without Q and DQ.
  // For each of the user's nodes that is in a layer of both engines: a name that both share.
  std::map<std::string, std::string> shared;
};

struct Match {
  Match(const Side& first, const Side& second);

  // The group that computes a value, or kNone for an input of the model.
  static int group_writing(const MatchedSide& own, ValueId id);

  MatchedSide a, b;
  // A's in its order, then those that only B has. Their names, nodes and layers are filled in.
  std::vector<LayerDiff> groups;
};

// The name that the user knows the node by.
const std::string& user_name(const Node& node);
// The float tensor that `id` holds the codes or the rounded values of, or else `id`.
ValueId unrounded(const Graph& graph, ValueId id);

}  // namespace octavo
