// A family is one kernel template with its host code. The back end asks each family in turn, and puts the
// family's name and a space before its tactics; the family itself never sees that prefix.
#pragma once

#include "backends/cuda/launch.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::cuda {

class Family {
 public:
  virtual ~Family() = default;
  // One word.
  virtual std::string_view name() const = 0;
  // Such a family is asked only where no other has a candidate.
  virtual bool last_resort() const { return false; }

  // These two are as in Backend. For a layer that is not of its kind, a family returns {}.
  virtual bool packs_input(const Layer& /*layer*/, const Chip& /*chip*/) const { return false; }
  virtual Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const = 0;

  // A tactic may come from a file, so both call refuse_tactic() on one that is not valid for the layer.
  virtual std::vector<Source> sources(const Layer& layer, const std::string& tactic,
                                      const Chip& chip) const = 0;
  // `functions` are those of sources(), in order. The device's context is current.
  virtual std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& tactic,
                                              std::vector<Function> functions,
                                              const Device& device) const = 0;
};

[[noreturn]] void refuse_tactic(const Layer& layer, const std::string& tactic);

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
