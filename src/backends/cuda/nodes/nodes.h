// The families that rank, select and sample, and exact element-wise arithmetic. They serve every chip.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& arg_max_family();
const Family& exact_family();
const Family& non_zero_family();
const Family& sampler_family();
const Family& scatter_family();
const Family& suppression_family();
const Family& top_k_family();

}  // namespace octavo::cuda
