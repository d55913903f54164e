// How threads share the rows of a Row layer.
#pragma once

#include "backends/cuda/direct/walk.h"
#include "backends/cuda/steps.h"

namespace octavo::cuda {

// A Row layer as its kernel sees it.
struct RowProblem {
  explicit RowProblem(const Layer& layer);

  // Whether the kernel's arguments have room for it.
  bool fits() const;
  // The elements in a row, or 0 if that varies.
  int64_t constant_length() const;

  const Layer& layer;
  const Row& row;
  StepCode steps;
  // The first `along` loops span a row, and the rest count rows. There is at least one of each.
  std::vector<Axes> loops;
  int along = 0;
  Operands spanning;  // The operands that have whole rows, inputs[0] first.
};

struct RowTactic {
  // Each of a row's `lanes` threads holds `pieces` runs. Runs of several elements must be whole and aligned.
  int run = 1, lanes = 32, pieces = 1;
  int rows = 4;         // That a block works on at once.
  bool across = false;  // Neighbouring threads take neighbouring rows.
  // L2 gives up the input first, and floats that are stored beside codes. The next layer reads the codes,
  // while a large residual stream would be gone before its turn anyway.
  bool evicts = false;
  bool large_cache = false;

  int threads() const { return lanes * rows; }
  int chunk() const { return run * lanes * pieces; }
  std::string name() const;
  bool operator==(const RowTactic&) const = default;
};

// The likely fastest first.
std::vector<RowTactic> row_tactics(const RowProblem& problem, const Bindings& typical, const Chip& chip);
// Refuses a name that is no valid tactic of this problem.
RowTactic parse_row_tactic(const RowProblem& problem, const std::string& name);
// What stands in for `tactic` in a call whose runs are not whole and aligned.
RowTactic single_elements(const RowProblem& problem, const RowTactic& tactic);

// The inputs of the steps that a block keeps in registers while it takes row after row.
struct KeptInputs {
  std::vector<int> flags;   // For each of StepCode::loads.
  int resident_blocks = 0;  // How many such blocks fit a multiprocessor, or 0 if nothing is kept.
};
KeptInputs kept_inputs(const RowProblem& problem, const RowTactic& tactic);

}  // namespace octavo::cuda
