// The kernels of Packing layers.
//
// Nothing overlaps the end of the kernel that finds the starts. So later kernels may read them as they do
// their constants, before wait_for_previous_kernel().
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& packing_family();

// Where the device holds the number of tokens that count. Null for a layer without starts.
const int* token_count(const Layer& layer, const Call& call);

}  // namespace octavo::cuda
