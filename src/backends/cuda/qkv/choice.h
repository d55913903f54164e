// Which tactics are worth timing against the separate kernels.
#pragma once

#include "backends/cuda/qkv/tactic.h"

namespace octavo::cuda::qkv {

// The best guess first. Empty where the typical sequence is too long for the chip.
std::vector<Tactic> promising_tactics(const Problem& problem, const Bindings& typical, const Chip& chip);

}  // namespace octavo::cuda::qkv
