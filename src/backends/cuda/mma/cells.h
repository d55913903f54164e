// A network's stem has too few channels to fill a piece of 16 bytes, and reads the caller's layout and type.
// A first kernel converts that input, with its padding, and makes a *cell* of each stride x stride square.
// The convolution over cells has stride 1. The cells under one row of its window adjoin in memory, so they
// count as the channels of one pixel, which overlaps its neighbours: 7x7 over 3 channels becomes 4x1 over 64.
#pragma once

#include <functional>

#include "backends/cuda/hopper/lowering.h"
#include "backends/cuda/launch.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::cuda::warp_mma {

// For a layer of which hopper::should_pack() holds.
Layer layer_over_cells(const Layer& layer);
hopper::Lowered lower_over_cells(const Layer& over_cells);

Source cells_source(const Layer& layer);

// `make_product` gets lower_over_cells(), whose layer outlives the kernel that it makes.
std::unique_ptr<CudaKernel> make_cells_kernel(
    const Layer& layer, Function convert,
    const std::function<std::unique_ptr<CudaKernel>(const hopper::Lowered&)>& make_product);

}  // namespace octavo::cuda::warp_mma
