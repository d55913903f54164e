// A fixture that runs each test at every instruction-set level, on one to three threads.
#pragma once

#include <gtest/gtest.h>

#include "backends/cpu/isa.h"
#include "support/kernel_tester.h"

namespace octavo::testing {

class AtEveryLevel : public ::testing::TestWithParam<cpu::Isa> {
 protected:
  void SetUp() override {
    if (GetParam() > cpu::host_isa()) GTEST_SKIP() << "this processor lacks " << cpu::isa_name(GetParam());
    for (int threads = 1; threads <= 3; ++threads) backends_.push_back(make_cpu_backend(threads, GetParam()));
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
  return ::testing::Values(cpu::Isa::kPortable, cpu::Isa::kAvx2, cpu::Isa::kAvx512, cpu::Isa::kVnni);
}

inline std::string level_name(const ::testing::TestParamInfo<cpu::Isa>& info) {
  return cpu::isa_name(info.param);
}

}  // namespace octavo::testing
