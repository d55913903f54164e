// Some nodes are no layer as they stand, but are made of pieces that are.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Spells those out. A normalization is left bare: a LayerNormalization whose gain is 1.
void lower_to_layers(Graph& graph, const Observer& observer);

}  // namespace octavo
