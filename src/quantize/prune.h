// Forces the 2:4 pattern on a model, to learn what it would gain in speed. The results are ruined.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Keeps the first two of every four weights along each product's input channels. `graph` has been simplified.
void prune_for_timing(Graph& graph);

}  // namespace octavo
