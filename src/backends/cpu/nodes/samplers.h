// RoiAlign and GridSample: each thread runs the operator's own arithmetic on its share of the result.
#pragma once

#include "backends/cpu/nodes/nodes.h"

namespace octavo::cpu {

bool is_sampler(const Layer& layer);
std::unique_ptr<CpuKernel> prepare_sampler(const Layer& layer, Isa isa);

}  // namespace octavo::cpu
