#include "backends/cuda/hopper/family.h"

#include "backends/cuda/hopper/cost.h"
#include "backends/cuda/hopper/kernel.h"
#include "backends/cuda/hopper/source.h"
#include "backends/cuda/hopper/unfold.h"

namespace octavo::cuda {
namespace hopper {
namespace {

// wgmma exists on this architecture alone, and not on later ones.
constexpr int kArchitecture = 90;

// Goes before the tactic of an unfolded product.
constexpr std::string_view kUnfold = "unfold ";

// What a name says of a layer.
struct Resolved {
  std::optional<Layer> unfolded;
  Tactic tactic;
};

// The unfolding kernel reads elements of up to 4 bytes.
bool unfolds(const Layer& layer) { return should_unfold(layer) && size_of(layer.inputs[0].dtype) <= 4; }

Resolved resolve(const Layer& layer, const std::string& name, const Chip& chip) {
  Resolved resolved;
  if (name.starts_with(kUnfold) && unfolds(layer)) resolved.unfolded = unfolded_layer(layer);
  const Layer& multiplied = resolved.unfolded ? *resolved.unfolded : layer;
  if (chip.architecture != kArchitecture || !is_covered(multiplied)) refuse_tactic(layer, name);
  const std::optional<Tactic> tactic =
      find_tactic(lower(multiplied), resolved.unfolded ? name.substr(kUnfold.size()) : name, chip);
  if (!tactic) refuse_tactic(layer, name);
  resolved.tactic = *tactic;
  return resolved;
}

Candidates candidates_of(const Layer& layer, std::string_view prefix, const Bindings& typical,
                         const Chip& chip) {
  if (!is_covered(layer)) return {};
  const Lowered problem = lower(layer);
  const Grid grid = grid_of(problem, view_of(layer.outputs[0], typical));
  Candidates result;
  for (const Tactic& tactic : promising_tactics(problem, grid, chip))
    result.tactics.push_back(std::string(prefix) + tactic.name());
  return result;
}

class HopperFamily : public Family {
 public:
  std::string_view name() const override { return "wgmma"; }

  bool packs_input(const Layer& layer, const Chip& chip) const override {
    return chip.architecture == kArchitecture &&
           (should_pack(layer) || (unfolds(layer) && has_few_channels(*layer.as<Product>())));
  }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    if (chip.architecture != kArchitecture) return {};
    return unfolds(layer) ? candidates_of(unfolded_layer(layer), kUnfold, typical, chip)
                          : candidates_of(layer, "", typical, chip);
  }

  std::vector<Source> sources(const Layer& layer, const std::string& name, const Chip& chip) const override {
    const auto [unfolded, tactic] = resolve(layer, name, chip);
    if (!unfolded) return {source_of(lower(layer), tactic)};
    return {unfolding_source(layer), source_of(lower(*unfolded), tactic)};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions, const Device& device) const override {
    const auto [unfolded, tactic] = resolve(layer, name, device.chip());
    if (!unfolded) return make_kernel(lower(layer), tactic, std::move(functions[0]), device);
    return make_unfolding_kernel(layer, tactic, std::move(functions[0]), std::move(functions[1]), device);
  }
};

}  // namespace
}  // namespace hopper

const Family& hopper_family() {
  static const hopper::HopperFamily family;
  return family;
}

}  // namespace octavo::cuda
