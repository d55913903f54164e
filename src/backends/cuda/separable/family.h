// The depthwise-separable blocks of networks such as MobileNet, each as one kernel; see kernel.cuh.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& separable_family();

}  // namespace octavo::cuda
