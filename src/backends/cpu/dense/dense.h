// The CPU's kernels for every Product that is not direct/'s: convolutions and matrix products, INT8 and FP32.
#pragma once

#include "backends/cpu/isa.h"
#include "backends/cpu/kernel.h"

namespace octavo::cpu {

bool dense_packs_input(const Layer& layer);
Candidates dense_candidates(const Layer& layer, const Bindings& typical, Isa isa);
// The kernel refers to `layer`, and uses nothing above `isa`.
std::unique_ptr<CpuKernel> prepare_dense(const Layer& layer, const std::string& tactic, Isa isa);

}  // namespace octavo::cpu
