// A plan with its kernels prepared and its constants on the device. Immutable, and shared by its runners.
#pragma once

#include "plan/plan.h"

namespace octavo {

struct Executable {
  std::shared_ptr<Backend> backend;
  std::shared_ptr<const Plan> plan;
  std::vector<std::shared_ptr<const Kernel>> kernels;  // By layer; null where none is needed.
  std::vector<std::shared_ptr<void>> constants;  // By storage; null but for constants that kernels read.
  std::map<const Plan*, std::shared_ptr<const Executable>> bodies;  // Of its own layers.
};

// Refuses a back end that is not runnable.
std::shared_ptr<const Executable> make_executable(std::shared_ptr<Backend> backend,
                                                  std::shared_ptr<const Plan> plan);

}  // namespace octavo
