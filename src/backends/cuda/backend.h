// The CUDA back end. The driver and NVRTC are opened at run time, and only when they are needed.
#pragma once

#include "octavo/device.h"
#include "plan/backend.h"

namespace octavo {

// Refuses, with the reason that why_no_gpu() gives, if that GPU cannot be used.
std::shared_ptr<Backend> make_cuda_backend(int ordinal);

// For a chip such as sm_90, given as 90. It is runnable if this machine has such a GPU, and otherwise
// only lists and compiles kernels.
std::shared_ptr<Backend> make_cuda_backend_for(int architecture);

}  // namespace octavo
