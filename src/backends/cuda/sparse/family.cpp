#include "backends/cuda/sparse/family.h"

#include <algorithm>

#include "backends/cuda/sparse/cost.h"
#include "backends/cuda/sparse/kernel.h"
#include "backends/cuda/sparse/source.h"
#include "base/text.h"

namespace octavo::cuda {
namespace sparse {
namespace {

// wgmma exists on this architecture alone.
constexpr int kArchitecture = 90;

bool is_sparse_product(const Layer& layer) {
  const auto* product = layer.as<Product>();
  return product != nullptr && product->sparse;
}

// Empty if the kernel covers this sparse product.
std::string why_not_covered(const Layer& layer, const Chip& chip) {
  const Product& product = *layer.as<Product>();
  if (chip.architecture != kArchitecture)
    return fmt::format("there are no sparse kernels for sm_{}", chip.architecture);
  if (!hopper::is_tensor_core_precision(layer)) return "sparse kernels need INT8 or FP16";
  if (product.transposed) return "no sparse kernel covers a transposed convolution";
  if (product.groups > 1) return "no sparse kernel covers a grouped convolution";
  if (product.packed) return "no sparse kernel covers so few input channels";
  if (!hopper::fits_im2col(product)) return "no sparse kernel covers so wide a window or stride";
  if (!hopper::is_covered(layer)) return "no sparse kernel covers what is fused to it";
  return "";
}

Tactic find_tactic(const Layer& layer, const std::string& name, const Chip& chip) {
  if (!is_sparse_product(layer) || !why_not_covered(layer, chip).empty()) refuse_tactic(layer, name);
  const std::vector<Tactic> tactics = valid_tactics(hopper::lower(layer), chip);
  const auto found = std::ranges::find(tactics, name, &Tactic::name);
  if (found == tactics.end()) refuse_tactic(layer, name);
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
    const int64_t rows = image_of(layer, view_of(layer.outputs[0], typical)).pixels();
    const Shortlist list = promising_tactics(hopper::lower(layer), rows, chip);
    if (list.tactics.empty())
      return {.why_dense = "what is fused to it leaves a sparse kernel too little shared memory"};
    if (list.beats_dense != favourite_) return {};
    for (const Tactic& tactic : list.tactics) result.tactics.push_back(tactic.name());
    return result;
  }

  std::vector<Source> sources(const Layer& layer, const std::string& name, const Chip& chip) const override {
    const Tactic tactic = find_tactic(layer, name, chip);
    const Lowered problem = hopper::lower(layer);
    return {source_of(problem, tactic, tiling_of(problem, tactic, chip))};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions, const Device& device) const override {
    const Tactic tactic = find_tactic(layer, name, device.chip());
    return make_kernel(hopper::lower(layer), tactic, std::move(functions[0]), device);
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
