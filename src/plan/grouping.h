// Where layers begin and end. The planner builds a layer from each group, and the quantizer asks the same
// rule of the float graph, so that it rounds only tensors that will be stored anyway.
#pragma once

#include "graph/graph.h"

namespace octavo {

struct Group {
  enum class Kind {
    kProduct,   // Conv, ConvTranspose, Gemm or MatMul with constant weights, and the steps after it
    kPool,      // one node
    kResample,  // one node: Resize or Pad
    kMap,       // element-wise nodes
    kView,      // one node that only re-indexes: Reshape, Transpose, Slice, Split, Concat and their kin
    kHost,      // one node that no kernel family covers
  };
  Kind kind;
  // In order. The first is the main one, and only the last one's outputs are read outside the group.
  std::vector<NodeId> nodes;
  // The computed tensors that it reads, once each, the main operation's first. No constants, no sizes.
  std::vector<ValueId> inputs;
  std::string why_host;
};

// In an order in which they can run. Shape computations are in no group, and neither are Q and DQ nodes with
// constant parameters: those become loads and stores.
std::vector<Group> group_nodes(const Graph& graph, const Observer& observer = {});

}  // namespace octavo
