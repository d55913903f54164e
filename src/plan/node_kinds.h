// Which family of kernels, if any, covers a node.
#pragma once

#include "graph/operator.h"
#include "plan/grouping.h"

namespace octavo {

struct NodeKind {
  Group::Kind kind;
  std::string why_host;
};

// Empty for a node that needs no layer: a shape computation, or a Q or DQ that a load or a store performs.
std::optional<NodeKind> kind_of(const Graph& graph, const Node& node);

// Of a kMap node. A Cast to float has no function: loading is all that it does.
std::optional<Elementwise> function_of(const Graph& graph, const Node& node);
// The inputs whose elements a node of this kind reads, as opposed to its weights and parameters.
std::vector<ValueId> data_inputs(const Graph& graph, const Node& node, Group::Kind kind);

bool is_matrix_product(const Node& node);
bool is_integer_product(const Node& node);
bool has_quantized_nodes(const Graph& graph);

}  // namespace octavo
