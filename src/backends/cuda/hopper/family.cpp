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

// A patch lies under 8 rows of output, of which sound has one. The matrix is then no larger than the result.
bool may_unfold_line(const Layer& layer) {
  if (!is_covered(layer) || !layer.as<Product>()->packed || layer.outputs[0].shape[2] != 1) return false;
  const Product& product = *layer.as<Product>();
  return product.weights.size() / product.filters() <= product.filters();
}

// What a name says of a layer.
struct Resolved {
  std::optional<Layer> unfolded;
  Tactic tactic;
};

Resolved resolve(const Layer& layer, const std::string& name, const Chip& chip) {
  Resolved resolved;
  if (name.starts_with(kUnfold) && (should_unfold(layer) || may_unfold_line(layer)))
    resolved.unfolded = unfolded_layer(layer);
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
           (should_pack(layer) || (should_unfold(layer) && has_few_channels(*layer.as<Product>())));
  }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    if (chip.architecture != kArchitecture) return {};
    if (should_unfold(layer)) return candidates_of(unfolded_layer(layer), kUnfold, typical, chip);
    Candidates listed = candidates_of(layer, "", typical, chip);
    if (!may_unfold_line(layer)) return listed;
    // The patch stays on offer, since it needs no workspace and only one launch.
    constexpr size_t kMostOfEach = 10;
    std::vector<std::string> unfolding = candidates_of(unfolded_layer(layer), kUnfold, typical, chip).tactics;
    for (auto* tactics : {&unfolding, &listed.tactics})
      tactics->resize(std::min(tactics->size(), kMostOfEach));
    listed.tactics.insert(listed.tactics.begin(), unfolding.begin(), unfolding.end());
    return listed;
  }

  std::vector<Source> sources(const Layer& layer, const std::string& name, const Chip& chip) const override {
    const auto [unfolded, tactic] = resolve(layer, name, chip);
    if (!unfolded) return {source_of(lower(layer), tactic)};
    return {unfolding_source(layer), source_of(lower(*unfolded), tactic)};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions, const Device& device) const override {
    const Resolved resolved = resolve(layer, name, device.chip());
    const auto make_product = [&](const Layer& multiplied) {
      return make_kernel(lower(multiplied), resolved.tactic, functions.back(), device);
    };
    return resolved.unfolded ? make_unfolding_kernel(layer, functions[0], make_product) : make_product(layer);
  }
};

}  // namespace
}  // namespace hopper

const Family& hopper_family() {
  static const hopper::HopperFamily family;
  return family;
}

}  // namespace octavo::cuda
