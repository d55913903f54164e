// Packs each head's weights, and launches the fused kernel or the separate ones.
#pragma once

#include "backends/cuda/launch.h"
#include "backends/cuda/qkv/tactic.h"

namespace octavo::cuda::qkv {

// Null unless the tactic falls back.
struct SeparateKernels {
  std::unique_ptr<CudaKernel> product, attention;
};

std::unique_ptr<CudaKernel> make_kernel(const Problem& problem, const Tactic& tactic, Function function,
                                        SeparateKernels separate, const Device& device);

}  // namespace octavo::cuda::qkv
