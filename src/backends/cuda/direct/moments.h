// Norms over long rows, as instance and group normalization have them. Two kernels spread the statistics over
// the whole GPU, and a map applies them with the layer's steps.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& moments_family();

}  // namespace octavo::cuda
