// A Q/DQ graph holds only rounded weights. This finds the unrounded ones: a build has the graphs that led to
// it and goes by ids and origins, while a comparison has only the model and goes by the values.
#pragma once

#include "quantize/rescaling.h"
#include "quantize/sensitivity.h"

namespace octavo {

// A product of FP32 weights that come from a DQ.
bool has_rounded_weights(const Graph& graph, const Node& node);

// The constants of `unrounded` that have been replaced in `quantized`, a later form of it with the same ids.
Originals find_originals(const Graph& unrounded, const Graph& quantized);
// The weights that `quantized` came with rounded, as its `float_model` has them. A product is left out if the
// two have folded different nodes into it.
Originals find_trained_weights(const Graph& float_model, const Graph& quantized);

// Both graphs have been simplified, and `model` has no Q/DQ nodes. The weights come rescaled as `quantized`
// has them. A product gets no entry unless its codes are a rounding of weights that the model has.
Originals recover_originals(const Graph& quantized, const Graph& model, const Rescalings& rescalings);

}  // namespace octavo
