// What direct.h chooses among. Each family lists its tactics, best guess first, and prepares one.
#pragma once

#include "backends/cpu/direct/direct.h"

namespace octavo::cpu {

using Tactics = std::vector<std::string>;

Tactics map_tactics(const Layer& layer);
std::unique_ptr<CpuKernel> prepare_map(const Layer& layer, const std::string& tactic, Isa isa);

std::unique_ptr<CpuKernel> prepare_pool(const Layer& layer, Isa isa);

std::unique_ptr<CpuKernel> prepare_resample(const Layer& layer, Isa isa);

Tactics depthwise_tactics(const Layer& layer, Isa isa);
std::unique_ptr<CpuKernel> prepare_depthwise(const Layer& layer, const std::string& tactic, Isa isa);

}  // namespace octavo::cpu
