// What the driver can add to the report of a failure. driver.cpp defines these.
#pragma once

#include <cstddef>

namespace octavo::cuda {

// No driver, or one that finds no GPU. That is no fault, unlike a GPU that is there and cannot be used.
bool machine_lacks_gpu();

// Says how much is free. The device's context must be current.
[[noreturn]] void gpu_memory_failed(size_t wanted_bytes);

}  // namespace octavo::cuda
