// The CPU's kernels for every Product that is not direct/'s: convolutions and matrix products, INT8 and FP32.
#pragma once

#include "backends/cpu/isa.h"
#include "backends/cpu/kernel.h"

namespace octavo::cpu {

bool dense_packs_input(const Layer& layer);
// Leaves out what is expected to take over `margin` times as long as the first, since timing it could only
// waste time or mislead. prepare_dense() takes those too.
Candidates dense_candidates(const Layer& layer, const Bindings& typical, Isa isa, double margin = 1.5);
// The kernel refers to `layer`, and uses nothing above `isa`.
std::unique_ptr<CpuKernel> prepare_dense(const Layer& layer, const std::string& tactic, Isa isa);

}  // namespace octavo::cpu
