// From a device's name to its back end.
#pragma once

#include "plan/backend.h"

namespace octavo {

// "auto", "cpu", "cuda", "cuda:N" or "cuda:sm_XY". `threads` is 0 for all that are available.
// Without NVRTC, "auto" takes a GPU only if it is the device that the caller has kernels `compiled_for`.
std::shared_ptr<Backend> open_backend(const std::string& device, int threads, const Observer& observer = {},
                                      const std::string& compiled_for = {});

}  // namespace octavo
