// A fixture that runs each test at every instruction-set level, on one to three threads.
#pragma once

#include <gtest/gtest.h>

#include "backends/cpu/dense/dense.h"
#include "backends/cpu/direct/direct.h"
#include "support/kernel_tester.h"

namespace octavo::testing {

// The CPU back end, listing also the dense tactics that it expects to be slow.
class ExhaustiveBackend : public Backend {
 public:
  ExhaustiveBackend(int threads, cpu::Isa isa) : isa_(isa), real_(make_cpu_backend(threads, isa)) {}

  Candidates candidates(const Layer& layer, const Bindings& typical) const override {
    return cpu::is_direct(layer) ? real_->candidates(layer, typical)
                                 : cpu::dense_candidates(layer, typical, isa_, INFINITY);
  }
  const BackendTraits& traits() const override { return real_->traits(); }
  bool packs_input(const Layer& layer) const override { return real_->packs_input(layer); }
  std::unique_ptr<Kernel> prepare(const Layer& layer, const std::string& tactic) override {
    return real_->prepare(layer, tactic);
  }
  std::shared_ptr<void> allocate(size_t bytes) override { return real_->allocate(bytes); }
  std::unique_ptr<Queue> make_queue() override { return real_->make_queue(); }

 private:
  cpu::Isa isa_;
  std::shared_ptr<Backend> real_;
};

class AtEveryLevel : public ::testing::TestWithParam<cpu::Isa> {
 protected:
  void SetUp() override {
    if (cpu::host_isa(GetParam()) != GetParam())
      GTEST_SKIP() << "this processor lacks " << cpu::isa_name(GetParam());
    for (int threads = 1; threads <= 3; ++threads)
      backends_.push_back(std::make_shared<ExhaustiveBackend>(threads, GetParam()));
  }

  Backend& backend(int threads = 1) const { return *backends_[threads - 1]; }
  Layer product(const ProductSpec& spec) const { return make_product(spec, backend()); }

  // Each takes the next thread count in turn, and returns the tactics that ran.
  std::vector<std::string> expect_right(const Layer& layer, const Trial& trial = {}) {
    const int threads = turn_++ % 3 + 1;
    SCOPED_TRACE(::testing::Message() << threads << " threads");
    return expect_matches_reference(backend(threads), layer, trial);
  }

  std::vector<std::string> expect_right(const ProductSpec& spec, const Trial& trial = {}) {
    return expect_right(product(spec), trial);
  }

 private:
  std::vector<std::shared_ptr<Backend>> backends_;
  int turn_ = 0;
};

inline auto every_level() {
#ifdef __aarch64__
  return ::testing::Values(cpu::Isa::kPortable, cpu::Isa::kNeon, cpu::Isa::kDotprod);
#else
  return ::testing::Values(cpu::Isa::kPortable, cpu::Isa::kAvx2, cpu::Isa::kAvxVnni, cpu::Isa::kAvx512,
                           cpu::Isa::kVnni, cpu::Isa::kAmx);
#endif
}

inline std::string level_name(const ::testing::TestParamInfo<cpu::Isa>& info) {
  return cpu::isa_name(info.param);
}

}  // namespace octavo::testing
