// One back end for each architecture. It only describes the chip, unless that is the GPU which is present.
#pragma once

#include <map>
#include <memory>

#include "backends/cuda/backend.h"

namespace octavo::testing {

inline Backend& chip_of(int architecture) {
  static std::map<int, std::shared_ptr<Backend>> backends;
  std::shared_ptr<Backend>& backend = backends[architecture];
  if (!backend) backend = make_cuda_backend_for(architecture);
  return *backend;
}

inline Backend& hopper() { return chip_of(90); }

}  // namespace octavo::testing
