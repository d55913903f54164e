// The CUDA back end. The driver and NVRTC are opened at run time, and only when they are needed.
#pragma once

#include "plan/backend.h"

namespace octavo {

// Empty if GPU `ordinal` can be used; otherwise the reason why not.
std::string why_no_gpu(int ordinal);

// Refuses, with that reason, if it cannot.
std::shared_ptr<Backend> make_cuda_backend(int ordinal);

// For a chip such as sm_90, given as 90. It is runnable if this machine has such a GPU, and otherwise
// only lists and compiles kernels.
std::shared_ptr<Backend> make_cuda_backend_for(int architecture);

}  // namespace octavo
