// Families whose kernels mostly move memory, and so must choose how much of it the L1 cache gets.
#pragma once

#include "backends/cuda/config.h"
#include "backends/cuda/family.h"

namespace octavo::cuda {

// A kernel that streams much memory needs a large L1 to keep enough loads in flight. A short one gains more
// by leaving the multiprocessors set up as its neighbours want them.
bool streams_much(const Layer& layer, const Bindings& typical, const Chip& chip);

// Adds that choice to each tactic.
class StreamingFamily : public Family {
 public:
  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const final;
  std::vector<Source> sources(const Layer& layer, const std::string& tactic, const Chip& chip) const final;
  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& tactic,
                                      std::vector<Function> functions, const Device& device) const final;

 private:
  virtual Candidates list(const Layer& layer, const Bindings& typical, const Chip& chip) const = 0;
  virtual Source source(const Layer& layer, const std::string& tactic) const = 0;
  virtual std::unique_ptr<CudaKernel> make(const Layer& layer, const std::string& tactic, Function function,
                                           const Device& device) const = 0;
};

}  // namespace octavo::cuda
