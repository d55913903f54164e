#include "backends/cuda/hopper/family.h"

#include "backends/cuda/hopper/cost.h"
#include "backends/cuda/hopper/kernel.h"
#include "backends/cuda/hopper/source.h"

namespace octavo::cuda {
namespace hopper {
namespace {

// wgmma exists on this architecture alone, and not on later ones.
constexpr int kArchitecture = 90;

std::pair<Lowered, Tactic> resolve(const Layer& layer, const std::string& name, const Chip& chip) {
  if (chip.architecture == kArchitecture && is_covered(layer)) {
    const Lowered problem = lower(layer);
    if (const std::optional<Tactic> tactic = find_tactic(problem, name, chip)) return {problem, *tactic};
  }
  refuse_tactic(layer, name);
}

class HopperFamily : public Family {
 public:
  std::string_view name() const override { return "wgmma"; }

  bool packs_input(const Layer& layer, const Chip& chip) const override {
    return chip.architecture == kArchitecture && should_pack(layer);
  }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    if (chip.architecture != kArchitecture || !is_covered(layer)) return {};
    const Lowered problem = lower(layer);
    const Grid grid = grid_of(problem, view_of(layer.outputs[0], typical));
    Candidates result;
    for (const Tactic& tactic : promising_tactics(problem, grid, chip))
      result.tactics.push_back(tactic.name());
    return result;
  }

  std::vector<Source> sources(const Layer& layer, const std::string& name, const Chip& chip) const override {
    const auto [problem, tactic] = resolve(layer, name, chip);
    return {source_of(problem, tactic)};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions, const Device& device) const override {
    const auto [problem, tactic] = resolve(layer, name, device.chip());
    return make_kernel(problem, tactic, std::move(functions[0]), device);
  }
};

}  // namespace
}  // namespace hopper

const Family& hopper_family() {
  static const hopper::HopperFamily family;
  return family;
}

}  // namespace octavo::cuda
