#include "backends/cuda/sparse/family.h"

#include <algorithm>
#include <optional>

#include "backends/cuda/mma/cost.h"
#include "backends/cuda/mma/kernel.h"
#include "backends/cuda/sparse/cost.h"
#include "backends/cuda/sparse/kernel.h"
#include "backends/cuda/sparse/source.h"
#include "base/text.h"

namespace octavo::cuda {
namespace sparse {
namespace {

// Goes before a tactic of mma/, whose kernel serves the chips that lack wgmma.
constexpr std::string_view kMma = "mma ";

bool has_wgmma(const Chip& chip) { return chip.architecture == 90; }

bool is_sparse_product(const Layer& layer) {
  const auto* product = layer.as<Product>();
  return product != nullptr && product->sparse;
}

// Empty if a kernel covers this sparse product.
std::string why_not_covered(const Layer& layer, const Chip& chip) {
  const Product& product = *layer.as<Product>();
  if (chip.architecture < 80) return fmt::format("sm_{} has no sparse tensor cores", chip.architecture);
  if (!hopper::is_tensor_core_precision(layer)) return "sparse kernels need INT8 or FP16";
  if (product.transposed) return "no sparse kernel covers a transposed convolution";
  if (product.groups > 1) return "no sparse kernel covers a grouped convolution";
  if (product.packed) return "no sparse kernel covers so few input channels";
  if (has_wgmma(chip) && !hopper::fits_im2col(product))
    return "no sparse kernel covers so wide a window or stride";
  if (!hopper::is_covered(layer)) return "no sparse kernel covers what is fused to it";
  return "";
}

Lowered lower_for(const Layer& layer, const std::string& name, const Chip& chip) {
  if (!is_sparse_product(layer) || !why_not_covered(layer, chip).empty()) refuse_tactic(layer, name);
  return hopper::lower(layer);
}

Tactic wgmma_tactic(const Lowered& problem, const std::string& name, const Chip& chip) {
  const std::vector<Tactic> tactics = sparse::valid_tactics(problem, chip);
  const auto found = std::ranges::find(tactics, name, &Tactic::name);
  if (found == tactics.end()) refuse_tactic(problem.layer, name);
  return *found;
}

warp_mma::Tactic mma_tactic(const Lowered& problem, const std::string& name, const Chip& chip) {
  std::optional<warp_mma::Tactic> found;
  if (name.starts_with(kMma))
    found = warp_mma::find_tactic(problem, name.substr(kMma.size()), chip, /*sparse=*/true);
  if (!found) refuse_tactic(problem.layer, name);
  return *found;
}

class SparseFamily : public Family {
 public:
  explicit SparseFamily(bool favourite) : favourite_(favourite) {}

  std::string_view name() const override { return "sparse"; }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    if (!is_sparse_product(layer)) return {};
    Candidates result{.why_dense = why_not_covered(layer, chip)};
    if (!result.why_dense.empty()) return result;
    const Lowered problem = hopper::lower(layer);
    const int64_t rows = image_of(layer, view_of(layer.outputs[0], typical)).pixels();
    if (has_wgmma(chip)) {
      const Shortlist list = sparse::promising_tactics(problem, rows, chip);
      if (list.beats_dense != favourite_) return {};
      for (const Tactic& tactic : list.tactics) result.tactics.push_back(tactic.name());
    } else {
      // Only timing can tell, as no model has been fitted to these chips.
      if (favourite_) return {};
      for (const auto& tactic : warp_mma::promising_tactics(problem, rows, chip, /*sparse=*/true))
        result.tactics.push_back(std::string(kMma) + tactic.name());
    }
    if (result.tactics.empty())
      result.why_dense = "what is fused to it leaves a sparse kernel too little room";
    return result;
  }

  std::vector<Source> sources(const Layer& layer, const std::string& name, const Chip& chip) const override {
    const Lowered problem = lower_for(layer, name, chip);
    if (!has_wgmma(chip)) return {warp_mma::source_of(problem, mma_tactic(problem, name, chip), chip)};
    const Tactic tactic = wgmma_tactic(problem, name, chip);
    return {source_of(problem, tactic, tiling_of(problem, tactic, chip))};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions, const Device& device) const override {
    const Chip& chip = device.chip();
    const Lowered problem = lower_for(layer, name, chip);
    return has_wgmma(chip)
               ? make_kernel(problem, wgmma_tactic(problem, name, chip), std::move(functions[0]), device)
               : make_kernel(problem, mma_tactic(problem, name, chip), std::move(functions[0]), device);
  }

 private:
  const bool favourite_;
};

}  // namespace
}  // namespace sparse

const Family& sparse_family(bool favourite) {
  static const sparse::SparseFamily favoured(true), other(false);
  return favourite ? favoured : other;
}

}  // namespace octavo::cuda
