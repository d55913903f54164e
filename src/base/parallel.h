// Coarse parallel work at build and load time. Inference has a pool of its own.
#pragma once

#include <cstddef>
#include <functional>

namespace octavo {

// The processors that this process may use, by its affinity and its container's quota.
int available_threads();

// Calls job(0) to job(count - 1) on up to `threads` threads (0: all), and rethrows the first exception.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& job);

}  // namespace octavo
