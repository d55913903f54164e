// A Map with its likely best tactic, for kernels that convert their input first.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

Source default_map_source(const Layer& layer);
// `layer` outlives the kernel.
std::unique_ptr<CudaKernel> make_default_map(const Layer& layer, Function function);

}  // namespace octavo::cuda
