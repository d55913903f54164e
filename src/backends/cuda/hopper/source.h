// The text that instantiates a kernel template: the layer's steps and a struct of constants.
#pragma once

#include "backends/cuda/hopper/tactic.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::cuda::hopper {

Source source_of(const Lowered& problem, const Tactic& tactic);

// A line of a kernel's Config.
std::string constant(std::string_view name, int64_t value);
// The lines that say what a product computes, however it is cut into tiles.
std::string arithmetic_constants(const Lowered& problem);
// Those, and what else the epilogue needs of the problem in a block of `n` filters.
std::string epilogue_constants(const Lowered& problem, int n);

// The members Sum and mma() of a Config, for MMAs of `n` filters.
std::string mma_function(DType input, int n);

}  // namespace octavo::cuda::hopper
