// A product made ready: its constants on the device, and a launch for tensors of any size.
#pragma once

#include "backends/cuda/hopper/tactic.h"
#include "backends/cuda/launch.h"

namespace octavo::cuda::hopper {

// Refuses a count of pixels that the kernels cannot take.
void check_pixels(const Layer& layer, const View& input, int64_t pixels);

std::unique_ptr<CudaKernel> make_kernel(const Lowered& problem, const Tactic& tactic, Function function,
                                        const Device& device);

}  // namespace octavo::cuda::hopper
