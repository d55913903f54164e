// What the direct families share on the host.
#pragma once

#include "backends/cuda/family.h"
#include "backends/cuda/params.h"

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

// The entry point `entry`, which calls run_<entry><Config, Steps>() of direct/<header>.cuh.
struct Instance {
  std::string entry, header, params;
  int threads;
  std::string config, steps;  // The members of Config, and the text of a StepCode.
  // If set, the kernel may use all the registers that leave room for this many blocks on a multiprocessor.
  // Left alone, the compiler may save registers by waiting for each load before it starts the next.
  int resident_blocks = 0;
};
Source instantiate(const Instance& instance);

// Members of a Config.
std::string constant(std::string_view name, int64_t value);
std::string constants(std::string_view name, const std::vector<int>& values);
std::string type_alias(std::string_view name, std::string_view type);

// Kernels count threads and pixels in 31 bits. Refuses more.
unsigned checked_count(const Layer& layer, int64_t count);

template <class Tactic>
Tactic find_tactic(const Layer& layer, const std::string& name, const std::vector<Tactic>& valid) {
  for (const Tactic& tactic : valid)
    if (tactic.name() == name) return tactic;
  refuse_tactic(layer, name);
}

template <class Tactic>
Candidates names_of(const std::vector<Tactic>& tactics) {
  Candidates candidates;
  for (const Tactic& tactic : tactics) candidates.tactics.push_back(tactic.name());
  return candidates;
}

}  // namespace octavo::cuda
