// The last of the moments family's kernels: a map that applies the statistics and then the norm's steps. Most
// of what it reads are vectors over the channels, so a thread keeps those for several positions.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

// (x - mean) * factor, and then the norm's steps. The two are its last inputs, and have these strides.
Layer normalizing_map(const Layer& norm, const Shape& statistic_strides);

Source normalizing_source(const Layer& map);
// `map` outlives the kernel.
std::unique_ptr<CudaKernel> make_normalizing_kernel(const Layer& map, Function function);

}  // namespace octavo::cuda
