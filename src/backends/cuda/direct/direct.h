// The families that run on CUDA cores alone, and so on every chip.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& depthwise_family();
const Family& lookup_family();
const Family& map_family();
const Family& matmul_family();
const Family& pool_family();
const Family& resample_family();
const Family& row_family();
// Every Product, in any precision. The FP32 path, and the last resort of the others.
const Family& product_family();

}  // namespace octavo::cuda
