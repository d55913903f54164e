// Which family of kernels, if any, covers a node.
#pragma once

#include "graph/operator.h"
#include "plan/grouping.h"
#include "plan/layer.h"

namespace octavo {

struct NodeKind {
  Group::Kind kind;
  std::string why_host;
};

// Empty for a node that needs no layer: a shape computation, or a Q or DQ that a load or a store performs.
std::optional<NodeKind> kind_of(const Graph& graph, const Node& node);

// Of a kMap node. A Cast has no function: loading and storing do its work.
std::optional<Elementwise> function_of(const Graph& graph, const Node& node);
// The main operation of a node that works on rows, whatever its type.
std::optional<Row> row_of(const Graph& graph, const Node& node);
// The inputs whose elements a node of this kind reads, as opposed to its weights and parameters.
std::vector<ValueId> data_inputs(const Graph& graph, const Node& node, Group::Kind kind);

bool is_narrow_float(DType dtype);
// A view that keeps every element of its one input.
bool is_plain_view(const Node& node);
bool is_lookup(const Node& node);
bool is_matrix_product(const Node& node);
bool is_integer_product(const Node& node);
bool has_quantized_nodes(const Graph& graph);
bool holds_quantized_nodes(const Node& node);  // In its bodies.

}  // namespace octavo
