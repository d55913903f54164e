// The list of operators.
#pragma once

#include "graph/operator.h"

namespace octavo {

// Operators of other domains go by "com.microsoft.QLinearAdd". Null if Octavo lacks it.
const Operator* find_operator(std::string_view name);
std::vector<const Operator*> all_operators();

// A node of an operator that is known to exist, ready for Graph::add_node or Patch::add_node.
Node make_node(std::string_view op_name, std::string name, std::vector<ValueId> inputs,
               Attributes attributes = {});

}  // namespace octavo
