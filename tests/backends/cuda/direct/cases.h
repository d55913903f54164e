// Runs layers on the GPU. Where there is none, it compiles some of them for the H100 and skips the rest.
#pragma once

#include <gtest/gtest.h>

#include "support/kernel_tester.h"

namespace octavo::testing {

constexpr Format kU8{DType::kUInt8}, kS8{DType::kInt8}, kF16{DType::kFloat16}, kF32{DType::kFloat32};

// GPU 0, or else a described H100.
Backend& gpu();

struct Case {
  Layer layer;
  std::vector<std::string> tactics;  // If empty, the back end's own candidates.
  Trial trial{.batches = {1, 3}};
};

// Without a GPU, only the first `compiled` cases are compiled, each with one tactic.
void expect_all_match(const std::vector<Case>& cases, size_t compiled);

}  // namespace octavo::testing
