// Device-neutral rewrites. None changes what the graph computes, beyond the order of float operations.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Folds constants and BatchNormalization, drops what does nothing, and brings products into one form:
// Conv and ConvTranspose in two dimensions, and Gemm or MatMul, with constant weights and bias. Quantized
// weights become integer constants behind a DequantizeLinear. Any spelling of LayerNorm or GELU becomes that
// operator, and masks shrink to the shape that holds their values.
void simplify(Graph& graph, const Observer& observer = {});

// Moves Q up and DQ down across the operators that they commute with, so that those work on the codes.
void propagate_quantization(Graph& graph, const Observer& observer = {});

// Replaces what spells out one of the operators of ops/fused.h. Only the planner calls it, before it
// propagates.
void fuse_for_kernels(Graph& graph, const Observer& observer = {});

}  // namespace octavo
