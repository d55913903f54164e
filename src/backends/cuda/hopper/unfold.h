// Convolutions whose windows the copy engine cannot gather, or only in crumbs: a vision transformer's patch
// embedding, for one. A first kernel *unfolds* the input: it converts each window and writes it as one row of
// a matrix in the workspace. A 1x1 convolution of that matrix follows.
#pragma once

#include <functional>

#include "backends/cuda/hopper/kernels/unfold_params.h"
#include "backends/cuda/hopper/lowering.h"
#include "backends/cuda/launch.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::cuda::hopper {

bool should_unfold(const Layer& layer);

// The 1x1 convolution. Its weights have their shape, but only make_unfolding_kernel() puts them in order.
Layer unfolded_layer(const Layer& layer);

// For writing each `window` of the call's input as a pixel of `matrix`, which lies in the workspace.
UnfoldParams unfold_params(const Layer& layer, const Window2D& window, const Call& call, const Image& matrix);
// The call, with that matrix for its input.
Call reading_workspace(const Layer& layer, Call call, const Image& matrix);

Source unfolding_source(const Layer& layer);

// `make_product` gets unfolded_layer(), which outlives the kernel that it makes.
std::unique_ptr<CudaKernel> make_unfolding_kernel(
    const Layer& layer, Function unfold,
    const std::function<std::unique_ptr<CudaKernel>(const Layer&)>& make_product);

}  // namespace octavo::cuda::hopper
