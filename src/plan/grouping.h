// Where layers begin and end. The planner builds a layer from each group, and the quantizer asks the same
// rule of the float graph, so that it rounds only tensors that will be stored anyway.
#pragma once

#include "graph/graph.h"

namespace octavo {

struct Group {
  enum class Kind {
    kProduct,    // Conv, ConvTranspose, Gemm or MatMul with constant weights, and the steps after it
    kPool,       // one node
    kResample,   // one node: Resize or Pad
    kRow,        // a normalization, a softmax, a running sum or a reduction, and the steps after it
    kAttention,  // one node
    kMatMul,     // a MatMul that has no matrix of weights, and the steps after it
    kLookup,     // Gather or its kin, and the steps after it
    kMap,        // element-wise nodes
    kView,       // one node that only re-indexes: Reshape, Transpose, Slice, Split, Concat and their kin
    kHost,       // one node that no kernel family covers
  };
  Kind kind;
  // In order. The first is the main one, and only the last one's outputs are read outside the group,
  // unless it is a kRow.
  std::vector<NodeId> nodes;
  // The computed tensors that it reads, once each, the main operation's first. No constants, no sizes.
  std::vector<ValueId> inputs;
  std::string why_host;
};

// In an order in which they can run. What follows from shapes alone is in no group, and neither are Q and DQ
// nodes with constant parameters: those become loads and stores.
std::vector<Group> group_nodes(const Graph& graph, const Observer& observer = {});

// The stores that give one result of a group to those outside it.
struct Stores {
  ValueId result;
  std::vector<ValueId> codes;  // The outputs of its Q nodes.
  bool unrounded = false;
};
// One for each node of the group whose output is read outside it.
std::vector<Stores> stores_of(const Graph& graph, const std::vector<NodeId>& nodes);
inline size_t most_stores(Group::Kind kind) { return kind == Group::Kind::kRow ? 3 : 2; }

}  // namespace octavo
