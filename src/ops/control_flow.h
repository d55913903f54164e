// If and Loop, and the graphs that they hold.
//
//   If    reads the condition, what its first branch captures, and what its second does.
//   Loop  reads the trip count, the condition, the carried values and what its body captures. The body takes
//         the turn's number in place of the count, and gives the condition, the carried and the scanned
//         values.
//
// A body knows its sizes by the same names as the graph around it, and each is the whole size of an axis of
// one of its inputs. So the inputs' shapes bind it, as they do a model.
#pragma once

#include "graph/operator.h"

namespace octavo {

// Where the carried values begin among the inputs of a Loop, and of its body.
constexpr size_t kFirstCarried = 2;

struct HeldGraph {
  std::string attribute;
  Subgraph graph;
  size_t first_input = 0;  // Which of the node's inputs stands for the graph's first.
  size_t parameters = 0;   // How many of its inputs ONNX lists. The others are captured.
};

Node make_if(std::string name, std::vector<ValueId> inputs, Subgraph then_branch, Subgraph else_branch);
Node make_loop(std::string name, std::vector<ValueId> inputs, Subgraph body, size_t carried);

bool has_bodies(const Node& node);
// The two branches, or the one body; none for other nodes.
std::vector<HeldGraph> bodies_of(const Node& node);
// Replaces each body of the graph's own nodes by an edited copy, which must keep its inputs and outputs.
void edit_bodies(Graph& graph,
                 const std::function<void(Graph& body, const Node& holder, size_t index)>& edit);
// The graph, and then every body in it at any depth.
void visit_graphs(const Graph& graph, const std::function<void(const Graph&)>& visit);
void edit_graphs(Graph& graph, const std::function<void(Graph&)>& edit);

// False if it needs at most the shape of that input.
bool reads_elements(const Graph& body, size_t input);
// Whether the condition that a Loop's body gives is always true.
bool never_breaks(const Graph& body);
// The free dimensions of a body whose inputs have these shapes.
Bindings bind_body(const Graph& body, std::span<const Extents> inputs);
// Of a scanned output after no turn. A size that only a turn could find is 0.
Extents unscanned_shape(const Shape& row, const Bindings& bindings);
// Refuses a scanned value that has changed its shape.
void check_scanned(const std::string& name, const Extents& first, const Extents& now);

}  // namespace octavo
