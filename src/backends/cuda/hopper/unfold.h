// Convolutions whose windows the copy engine cannot gather, or only in crumbs: a vision transformer's patch
// embedding, for one. A first kernel *unfolds* the input: it converts each window and writes it as one row of
// a matrix in the workspace. A 1x1 convolution of that matrix follows.
#pragma once

#include "backends/cuda/hopper/tactic.h"
#include "backends/cuda/launch.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::cuda::hopper {

bool should_unfold(const Layer& layer);

// The 1x1 convolution. Its weights have their shape, but only make_unfolding_kernel() puts them in order.
Layer unfolded_layer(const Layer& layer);

Source unfolding_source(const Layer& layer);

// `tactic` and `multiply` are for unfolded_layer().
std::unique_ptr<CudaKernel> make_unfolding_kernel(const Layer& layer, const Tactic& tactic, Function unfold,
                                                  Function multiply, const Device& device);

}  // namespace octavo::cuda::hopper
