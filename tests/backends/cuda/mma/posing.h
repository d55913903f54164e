// Runs an older chip's kernels on the GPU that is present.
#pragma once

#include <cstdlib>
#include <map>
#include <memory>
#include <string>

#include "backends/cuda/backend.h"
#include "base/text.h"

namespace octavo::testing {

// Sets OCTAVO_CUDA_AS while it lives.
class Posing {
 public:
  explicit Posing(const std::string& as) {
    if (const char* given = std::getenv(kName)) before_ = given;
    setenv(kName, as.c_str(), 1);
  }
  ~Posing() { setenv(kName, before_.c_str(), 1); }

 private:
  static constexpr const char* kName = "OCTAVO_CUDA_AS";
  std::string before_;
};

// The GPU that is present if it can pose as this architecture, and otherwise a described one.
inline Backend& chip(int architecture) {
  static std::map<int, std::shared_ptr<Backend>> backends;
  std::shared_ptr<Backend>& backend = backends[architecture];
  if (backend) return *backend;
  try {
    const Posing posing(fmt::format("sm_{}", architecture));
    backend = make_cuda_backend(0);
  } catch (const InputError&) {
    backend = make_cuda_backend_for(architecture);
  }
  return *backend;
}

}  // namespace octavo::testing
