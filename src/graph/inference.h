// Running a node's shape rule, or the one for a late node; see Node::late.
#pragma once

#include "graph/operator.h"
#include "octavo/error.h"

namespace octavo {

// What a shape rule throws when it needs numbers that it cannot have yet. If its operator has
// shaping_inputs, the node becomes late.
class KnownTooLate : public InputError {
 public:
  explicit KnownTooLate(const std::string& cause)
      : InputError(cause, "make it a constant, or fix the sizes that it comes from with --shape") {}
};

// What Operator::infer_late is given.
struct LateInference : Inference {
  const Graph& graph;
};

bool is_shaping_input(const Operator& op, size_t index);

// The types and shapes of its `count` outputs. Sets the node's assumptions, `found` and `late`. A node that
// is late stays so, and one that has found names keeps them, since other shapes may hold them.
std::vector<Value> infer_outputs(const Graph& graph, Node& node, size_t count);

}  // namespace octavo
