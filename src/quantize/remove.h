// The forms of remove_quantization() that the quantizer itself needs.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Takes out the roundings that constraints forbid. Returns the tensors and weights that a constraint on a Q
// or DQ node has left unrounded, each with the reason that its readers give.
std::map<ValueId, std::string> remove_constrained(Graph& graph, const Observer& observer);

// Takes out every pair and puts no activation back, as a user who strips the model does.
void strip_pairs(Graph& graph);

}  // namespace octavo
