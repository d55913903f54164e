// The CPU's kernels for all that is not a dense product with constant weights.
#pragma once

#include "backends/cpu/isa.h"
#include "backends/cpu/kernel.h"

namespace octavo::cpu {

// True for all but a Product, and for a depthwise Product that is not transposed. None of them packs its
// input or needs more alignment than an element's.
bool is_direct(const Layer& layer);

// Never empty for a layer that is_direct().
Candidates direct_candidates(const Layer& layer, const Bindings& typical, Isa isa);

// The kernel refers to `layer`, and uses nothing above `isa`.
std::unique_ptr<CpuKernel> prepare_direct(const Layer& layer, const std::string& tactic, Isa isa);

}  // namespace octavo::cpu
