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

// That of a float tensor of the graph, or of the one that it is a rounding of. Null if it has none.
const Rescaling* find_rescaling(const Graph& graph, ValueId id, const Rescalings& rescalings);

// The values of that tensor without its rescaling. They are FP32 if it has one.
Tensor in_model_units(const Graph& graph, ValueId id, const Rescalings& rescalings, const Tensor& values);
// The float tensor that `id` was rounded from, or else `id`.
ValueId before_rounding(const Graph& graph, ValueId id);

// How the rounded weights of a product differ from the unrounded ones, as sums of squares.
struct WeightErrors {
  double clipping = 0, rounding = 0;
  double range_used = 0;  // The mean over the output channels.
  // In steps of the grid, without what is clipped: the root mean square and the largest.
  double steps = 0, most_steps = 0;
};
// `product` reads its weights from a DQ, and `original` has their shape.
WeightErrors weight_errors(const Graph& graph, const Node& product, const Tensor& original);

}  // namespace octavo
