// The list of kernel families.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

// Where several cover a layer, the likely fastest comes first.
std::span<const Family* const> families();

}  // namespace octavo::cuda
