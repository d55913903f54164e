// A queue is a CUDA stream, and a sequence is a CUDA graph captured from it.
#pragma once

#include "backends/cuda/device.h"
#include "plan/backend.h"

namespace octavo::cuda {

std::unique_ptr<Queue> make_cuda_queue(const Device& device);

}  // namespace octavo::cuda
