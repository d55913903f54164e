// Layers of the kinds that transformers and recurrent networks need, for the kernel tests of every back end.
#pragma once

#include "support/kernel_tester.h"

namespace octavo::testing {

struct KernelCase {
  std::string name;
  Layer layer;
  Trial trial;
};

// Where the back end has no FP16, these have FP32 in its place.
std::vector<KernelCase> attention_cases(const Backend& backend);
std::vector<KernelCase> row_cases(const Backend& backend);
std::vector<KernelCase> matmul_cases(const Backend& backend);
std::vector<KernelCase> lookup_cases(const Backend& backend);
std::vector<KernelCase> recurrence_cases(const Backend& backend);

}  // namespace octavo::testing
