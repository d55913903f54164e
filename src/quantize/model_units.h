// From a tensor of an engine's graph back to the model's, past its rounding and its rescaling.
#pragma once

#include "graph/graph.h"
#include "quantize/rescaling.h"

namespace octavo {

// The rescaling of a float tensor of the graph, or of the one that it is a rounding of. Null if it has none.
const Rescaling* find_rescaling(const Graph& graph, ValueId id, const Rescalings& rescalings);

// The values of that tensor without its rescaling. They are FP32 if it has one.
Tensor in_model_units(const Graph& graph, ValueId id, const Rescalings& rescalings, const Tensor& values);
// The float tensor that `id` was rounded from, or else `id`.
ValueId before_rounding(const Graph& graph, ValueId id);

}  // namespace octavo
