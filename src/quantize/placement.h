// Which products run in INT8, and which nodes read which tensors rounded. Only the inputs of the planner's
// groups are candidates, so no rounding splits a layer.
#pragma once

#include "plan/grouping.h"

namespace octavo {

// `reader` takes `value` rounded. A reader of kNone is the caller, and `value` one of the graph's outputs.
struct Read {
  ValueId value;
  NodeId reader;
  // The reader only moves it. It needs no range of its own, and takes the scale of the reader's result.
  bool copies = false;
};

struct Placement {
  std::vector<NodeId> int8_products;  // Without those that the model has fully quantized itself.
  std::map<NodeId, std::string> why_float;
  std::vector<Read> reads;  // In the order in which their readers run.
};

// Why a tensor, or a product's weights, cannot be rounded; empty if they can.
struct Obstacles {
  std::function<std::string(ValueId)> of_tensor;
  std::function<std::string(NodeId)> of_weights;
};

// The inputs and outputs that the caller holds as 8-bit codes.
using CodedPorts = std::map<ValueId, DType>;

// The planner's groups as they would be without --no-fuse, which splits layers but must add no rounding.
std::vector<Group> rounding_groups(Graph graph);

Placement place_roundings(const Graph& graph, const std::vector<Group>& groups, const Obstacles& obstacles,
                          const CodedPorts& ports = {});

// The results of layers that have an output constraint, and their copies, each with the constrained node.
std::map<ValueId, NodeId> kept_unrounded(const Graph& graph, const std::vector<Group>& groups);
// The reason that a reader of such a result gives.
std::string why_unrounded(const Node& constrained);

}  // namespace octavo
