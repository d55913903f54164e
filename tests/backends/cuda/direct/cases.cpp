#include "cases.h"

#include "backends/cuda/backend.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::testing {
namespace {

// The GPU's back end, but listing given tactics: also those that it would hold back as slow.
class WithTactics : public Backend {
 public:
  explicit WithTactics(std::vector<std::string> tactics) : tactics_(std::move(tactics)) {}

  const BackendTraits& traits() const override { return gpu().traits(); }
  bool packs_input(const Layer& layer) const override { return gpu().packs_input(layer); }
  Candidates candidates(const Layer& /*layer*/, const Bindings& /*typical*/) const override {
    return {tactics_};
  }
  std::unique_ptr<Kernel> prepare(const Layer& layer, const std::string& tactic) override {
    return gpu().prepare(layer, tactic);
  }
  std::shared_ptr<void> allocate_shared(size_t bytes) override { return gpu().allocate_shared(bytes); }
  std::shared_ptr<void> allocate(size_t bytes) override { return gpu().allocate(bytes); }
  std::unique_ptr<Queue> make_queue() override { return gpu().make_queue(); }

 private:
  std::vector<std::string> tactics_;
};

std::vector<std::string> tactics_of(const Case& one) {
  return one.tactics.empty() ? gpu().candidates(one.layer, one.trial.typical).tactics : one.tactics;
}

}  // namespace

Backend& gpu() {
  static const std::shared_ptr<Backend> backend =
      why_no_gpu(0).empty() ? make_cuda_backend(0) : make_cuda_backend_for(90);
  return *backend;
}

void expect_all_match(const std::vector<Case>& cases, size_t compiled) {
  const bool runs = gpu().traits().runnable;
  std::vector<Choice> choices;
  for (size_t i = 0; i < cases.size(); ++i) {
    std::vector<std::string> tactics = tactics_of(cases[i]);
    ASSERT_FALSE(tactics.empty()) << "case " << i << " has no kernel";
    if (!runs) tactics.resize(i < compiled ? 1 : 0);
    for (const std::string& tactic : tactics) choices.push_back({&cases[i].layer, tactic});
  }
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << "listed only: " << cuda::why_no_nvrtc();
  const Binaries binaries = gpu().compile(choices);
  ASSERT_FALSE(binaries.empty());
  if (!runs) GTEST_SKIP() << "compiled " << binaries.size() << " kernels and ran none: " << why_no_gpu(0);
  for (size_t i = 0; i < cases.size(); ++i) {
    SCOPED_TRACE("case " + std::to_string(i) + " " + cases[i].layer.name);
    WithTactics backend(tactics_of(cases[i]));
    expect_matches_reference(backend, cases[i].layer, cases[i].trial);
  }
}

}  // namespace octavo::testing
