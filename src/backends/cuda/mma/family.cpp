#include "backends/cuda/mma/family.h"

#include <array>

#include "backends/cuda/hopper/unfold.h"
#include "backends/cuda/mma/cells.h"
#include "backends/cuda/mma/cost.h"
#include "backends/cuda/mma/kernel.h"

namespace octavo::cuda {
namespace warp_mma {
namespace {

// What a first kernel makes of an input of few channels. Its word goes before the tactic.
enum class Prelude { kNo, kCells, kUnfold };

std::string word_for(Prelude prelude) {
  return std::array{"", "cells ", "unfold "}[static_cast<int>(prelude)];
}

Prelude prelude_of(const Layer& layer) {
  const auto* product = layer.as<Product>();
  if (product == nullptr || !hopper::has_few_channels(*product)) return Prelude::kNo;
  if (hopper::should_unfold(layer)) return Prelude::kUnfold;
  return product->packed && hopper::is_covered(layer) ? Prelude::kCells : Prelude::kNo;
}

// A layer, and the product that remains after its prelude.
class Parts {
 public:
  explicit Parts(const Layer& layer) : layer_(layer), prelude_(prelude_of(layer)) {
    if (prelude_ == Prelude::kCells) rest_ = layer_over_cells(layer);
    if (prelude_ == Prelude::kUnfold) rest_ = hopper::unfolded_layer(layer);
  }

  Prelude prelude() const { return prelude_; }
  bool is_covered() const { return hopper::is_covered(rest_ ? *rest_ : layer_); }
  Lowered problem() const {
    return prelude_ == Prelude::kCells ? lower_over_cells(*rest_) : hopper::lower(rest_ ? *rest_ : layer_);
  }

  Tactic tactic_named(const std::string& name, const Chip& chip) const {
    const std::string word = word_for(prelude_);
    if (!is_covered() || !name.starts_with(word)) refuse_tactic(layer_, name);
    const std::optional<Tactic> tactic = warp_mma::find_tactic(problem(), name.substr(word.size()), chip);
    if (!tactic) refuse_tactic(layer_, name);
    return *tactic;
  }

 private:
  const Layer& layer_;
  Prelude prelude_;
  std::optional<Layer> rest_;
};

bool is_left_to_wgmma(const Layer& layer, const Chip& chip) {
  return chip.architecture == 90 && (hopper::fits_im2col(*layer.as<Product>()) ||
                                     hopper::should_unfold(layer) || hopper::should_pack(layer));
}

class MmaFamily : public Family {
 public:
  std::string_view name() const override { return "mma"; }

  bool packs_input(const Layer& layer, const Chip& /*chip*/) const override {
    return hopper::should_pack(layer) || prelude_of(layer) == Prelude::kUnfold;
  }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    if (layer.as<Product>() == nullptr || is_left_to_wgmma(layer, chip)) return {};
    const Parts parts(layer);
    if (!parts.is_covered()) return {};
    const Lowered problem = parts.problem();
    const int64_t rows = hopper::grid_of(problem, view_of(layer.outputs[0], typical)).positions();
    Candidates result;
    for (Tactic tactic : promising_tactics(problem, rows, chip)) {
      // Neighbouring rows share most of their cells.
      tactic.cached = tactic.cached || parts.prelude() == Prelude::kCells;
      result.tactics.push_back(word_for(parts.prelude()) + tactic.name());
    }
    return result;
  }

  std::vector<Source> sources(const Layer& layer, const std::string& name, const Chip& chip) const override {
    const Parts parts(layer);
    const Tactic tactic = parts.tactic_named(name, chip);
    const Source product = source_of(parts.problem(), tactic, chip);
    if (parts.prelude() == Prelude::kNo) return {product};
    return {parts.prelude() == Prelude::kCells ? cells_source(layer) : hopper::unfolding_source(layer),
            product};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions, const Device& device) const override {
    const Parts parts(layer);
    const Tactic tactic = parts.tactic_named(name, device.chip());
    const auto make_product = [&](const Lowered& problem) {
      return make_kernel(problem, tactic, functions.back(), device);
    };
    if (parts.prelude() == Prelude::kNo) return make_product(parts.problem());
    if (parts.prelude() == Prelude::kCells) return make_cells_kernel(layer, functions[0], make_product);
    return hopper::make_unfolding_kernel(
        layer, functions[0], [&](const Layer& rest) { return make_product(hopper::lower(rest)); });
  }
};

}  // namespace
}  // namespace warp_mma

const Family& mma_family() {
  static const warp_mma::MmaFamily family;
  return family;
}

}  // namespace octavo::cuda
