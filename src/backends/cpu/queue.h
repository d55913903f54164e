// Runs calls of CpuKernels. Work is done by the time launch() returns, the caller being one of the threads.
#pragma once

#include "plan/backend.h"

namespace octavo::cpu {

// Each queue has threads of its own, started at its first launch.
std::unique_ptr<Queue> make_cpu_queue(int threads);

}  // namespace octavo::cpu
