#include "backends/cuda/qkv/family.h"

#include "backends/cuda/attention/family.h"
#include "backends/cuda/hopper/family.h"
#include "backends/cuda/qkv/choice.h"
#include "backends/cuda/qkv/kernel.h"
#include "backends/cuda/qkv/source.h"

namespace octavo::cuda {
namespace qkv {
namespace {

std::pair<Problem, Tactic> resolve(const Layer& layer, const std::string& name, const Chip& chip) {
  if (const std::optional<Problem> problem = problem_of(layer))
    if (const std::optional<Tactic> tactic = find_tactic(*problem, name, chip)) return {*problem, *tactic};
  refuse_tactic(layer, name);
}

class QkvFamily : public Family {
 public:
  std::string_view name() const override { return "qkv"; }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    const std::optional<Problem> problem = problem_of(layer);
    return problem ? names_of(promising_tactics(*problem, typical, chip)) : Candidates{};
  }

  // A matrix product and an attention have one source each.
  std::vector<Source> sources(const Layer& layer, const std::string& name, const Chip& chip) const override {
    const auto [problem, tactic] = resolve(layer, name, chip);
    if (!tactic.falls_back()) return {source_of(problem, tactic, chip)};
    return {source_of(problem, tactic, chip),
            hopper_family().sources(problem.projection, tactic.product_tactic, chip)[0],
            attention_family().sources(problem.attending.layer, tactic.attention_tactic, chip)[0]};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions, const Device& device) const override {
    const auto [problem, tactic] = resolve(layer, name, device.chip());
    SeparateKernels separate;
    if (tactic.falls_back()) {
      separate = {hopper_family().prepare(problem.projection, tactic.product_tactic, {functions[1]}, device),
                  attention_family().prepare(problem.attending.layer, tactic.attention_tactic, {functions[2]},
                                             device)};
    }
    return make_kernel(problem, tactic, std::move(functions[0]), std::move(separate), device);
  }
};

}  // namespace
}  // namespace qkv

const Family& qkv_family() {
  static const qkv::QkvFamily family;
  return family;
}

}  // namespace octavo::cuda
