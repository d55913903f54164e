// The kernels of Packing layers.
//
// A kernel that packs tokens overlaps none before it, and every other reader of the starts follows from one.
// So all may read the starts as they do their constants, before wait_for_previous_kernel().
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& packing_family();

// Where the device holds the number of tokens that count. Null for a layer without starts.
const int* token_count(const Layer& layer, const Call& call);

}  // namespace octavo::cuda
