// A tactic's code, and the product made ready: its constants on the device, and a launch for any size.
#pragma once

#include <memory>

#include "backends/cuda/launch.h"
#include "backends/cuda/mma/tactic.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::cuda::warp_mma {

Source source_of(const Lowered& problem, const Tactic& tactic, const Chip& chip);

std::unique_ptr<CudaKernel> make_kernel(const Lowered& problem, const Tactic& tactic, Function function,
                                        const Device& device);

}  // namespace octavo::cuda::warp_mma
