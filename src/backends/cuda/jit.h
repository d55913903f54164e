// One back end's compiled code: taken from an engine or compiled on demand, and loaded once.
#pragma once

#include <mutex>
#include <set>

#include "backends/cuda/launch.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::cuda {

// May be called from several threads at once.
class Jit {
 public:
  explicit Jit(int architecture) : architecture_(architecture) {}

  // Compiles in parallel what is not at hand.
  Binaries compile(std::span<const Source> sources);
  void adopt(const Binaries& binaries);
  Function load(const Source& source, const Device& device);

 private:
  int architecture_;
  std::mutex mutex_;
  Binaries cubins_;
  std::set<std::string> adopted_;
  std::map<std::string, Function> functions_;
};

}  // namespace octavo::cuda
