// Layers on packed tokens, and those that pack them. The ordinary kernels do the work, on shortened views.
#pragma once

#include "backends/cpu/kernel.h"

namespace octavo::cpu {

bool involves_packing(const Layer& layer);

Candidates packing_candidates(const Layer& layer, const Bindings& typical, const Backend& backend);
std::unique_ptr<Kernel> prepare_packing(const Layer& layer, const std::string& tactic, Backend& backend);

}  // namespace octavo::cpu
