// Kernels that run one node whole; see NodeCall. Each has a line in nodes.cpp.
#pragma once

#include "backends/cpu/isa.h"
#include "backends/cpu/kernel.h"

namespace octavo::cpu {

// The planner asks before it has chosen strides, or which floats are stored as FP16.
Candidates node_candidates(const Layer& layer);
std::unique_ptr<CpuKernel> prepare_node(const Layer& layer, Isa isa);

}  // namespace octavo::cpu
