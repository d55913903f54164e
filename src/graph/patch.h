// A change to a graph, as data. A rewrite reads the graph and returns one; only apply() mutates.
#pragma once

#include "graph/graph.h"

namespace octavo {

class Patch {
 public:
  explicit Patch(const Graph& graph) : first_value_(graph.value_count()) {}

  // These return the id that the new value will have.
  ValueId add_constant(std::string name, Tensor tensor);
  // A node with one output. If it bears the name of a node that the patch makes dead, it inherits the name.
  ValueId add_node(Node node, std::string output_name = {});
  // Everything that reads `old` will read `with`, but for this patch's own nodes. If `old` then falls dead, a
  // new value takes over its name, and an existing one gains it as an alias. A graph output keeps its name.
  void replace(ValueId old, ValueId with);
  // Changes one input of one node, to a value of the same shape.
  void rewire(NodeId node, size_t index, ValueId with);

  // If the value named `name` falls dead, `value` gains that alias.
  void alias(ValueId value, std::string name);

  // Also removes the nodes that fall dead.
  void apply(Graph& graph) const;

 private:
  struct Addition {
    std::string name;
    Tensor constant;
    Node node;
  };
  struct Rewiring {
    NodeId node;
    size_t index;
    ValueId with;
  };

  ValueId first_value_;
  std::vector<Addition> additions_;
  std::vector<std::pair<ValueId, ValueId>> replacements_;
  std::vector<Rewiring> rewirings_;
  std::vector<std::pair<ValueId, std::string>> aliases_;
};

// `into` now also does the work of the node that `from` belongs to.
void merge_notes(Notes& into, const Notes& from);

}  // namespace octavo
