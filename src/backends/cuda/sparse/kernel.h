// A sparse product made ready: its constants on the device, and a launch for tensors of any size.
#pragma once

#include "backends/cuda/launch.h"
#include "backends/cuda/sparse/tactic.h"

namespace octavo::cuda::sparse {

std::unique_ptr<CudaKernel> make_kernel(const Lowered& problem, const Tactic& tactic, Function function,
                                        const Device& device);

}  // namespace octavo::cuda::sparse
