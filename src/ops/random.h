// Operators that draw numbers.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Such a node must run in every inference, whatever its inputs are.
bool draws_numbers(const Node& node);

}  // namespace octavo
