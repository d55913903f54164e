// What direct.h chooses among. Only depthwise convolutions have more than one tactic for a layer.
#pragma once

#include "backends/cpu/direct/direct.h"

namespace octavo::cpu {

using Tactics = std::vector<std::string>;

std::string map_tactic(const Layer& layer);
std::unique_ptr<CpuKernel> prepare_map(const Layer& layer, Isa isa);

// Empty unless all tensors are 8-bit and the steps have a loop of their own.
std::optional<std::string> code_map_tactic(const Layer& layer);
std::unique_ptr<CpuKernel> prepare_code_map(const Layer& layer, Isa isa);

std::unique_ptr<CpuKernel> prepare_pool(const Layer& layer, Isa isa);

std::unique_ptr<CpuKernel> prepare_resample(const Layer& layer, Isa isa);

std::unique_ptr<CpuKernel> prepare_row(const Layer& layer, Isa isa);

std::unique_ptr<CpuKernel> prepare_lookup(const Layer& layer, Isa isa);

std::unique_ptr<CpuKernel> prepare_matmul(const Layer& layer, Isa isa);

std::unique_ptr<CpuKernel> prepare_attention(const Layer& layer, Isa isa);

Tactics depthwise_tactics(const Layer& layer, Isa isa);
std::unique_ptr<CpuKernel> prepare_depthwise(const Layer& layer, const std::string& tactic, Isa isa);

}  // namespace octavo::cpu
