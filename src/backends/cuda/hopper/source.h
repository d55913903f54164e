// The text that instantiates a kernel template: the layer's steps and a struct of constants.
#pragma once

#include "backends/cuda/config.h"
#include "backends/cuda/family.h"
#include "backends/cuda/hopper/tactic.h"

namespace octavo::cuda::hopper {

Source source_of(const Lowered& problem, const Tactic& tactic);

// The lines of a Config that say what a product computes, however it is cut into tiles.
std::string arithmetic_constants(const Lowered& problem);
// Those, and what else the epilogue needs of the problem in a block of `n` filters.
std::string epilogue_constants(const Lowered& problem, int n);

// wgmma names each register of its sums `d`, which no template can spell for every width.
struct SumList {
  std::string registers, operands;

  // The sums are floats if the input is FP16.
  explicit SumList(int count, DType input = DType::kFloat16);
};

// The members Sum and mma() of a Config, for MMAs of `n` filters.
std::string mma_function(DType input, int n);

}  // namespace octavo::cuda::hopper
