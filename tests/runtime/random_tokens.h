// Random networks over sequences, with the free dimensions "batch" and "length".
#pragma once

#include "graph/graph.h"

namespace octavo::testing {

// Its inputs are "x", and "ids" from -3 to 3.
Graph random_token_network(uint32_t seed, bool quantized);

}  // namespace octavo::testing
