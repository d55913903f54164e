// How a product is cut into tiles for kernels/gemm.cuh. The grid follows from the sizes at each launch, so
// every tactic is valid at every size.
#pragma once

#include <optional>
#include <string>

#include "backends/cuda/hopper/tactic.h"

namespace octavo::cuda::warp_mma {

using hopper::Lowered;

struct Tactic {
  int m = 0, n = 0;  // A tile's rows and filters.
  int warps_m = 1, warps_n = 1;
  int crews = 1;  // Sets of such warps, which share the depth.
  int k = 0;      // The bytes of depth in one step.
  int stages = 2;
  int blocks = 1;         // On one multiprocessor.
  bool resident = false;  // The weights stay in shared memory.
  bool cached = false;    // The input passes through L1, where the next taps find it.
  bool sparse = false;    // See kernels/sparse.cuh. The name does not show it.

  int warp_m() const { return m / warps_m; }
  int warp_n() const { return n / warps_n; }
  int crew_threads() const { return 32 * warps_m * warps_n; }
  int threads() const { return crews * crew_threads(); }
  // As in "128x128x64 w2x2s3b2 resident": m x n x k, warps, stages, blocks.
  std::string name() const;
  // The wgmma tactic that wants its weights in the same order.
  hopper::Tactic packing() const;
};

// What follows from a problem and a tactic at any size.
struct Tiling {
  int columns;
  int steps;         // In a crew's share of the depth, or 0 if the crews cannot share it evenly.
  int weight_slots;  // Of a crew.
  // In shared memory.
  int inboxes_at, inputs_at, weights_at;
  int64_t shared_bytes;
};
Tiling tiling_of(const Lowered& problem, const Tactic& tactic);

// Estimates for one thread.
struct Registers {
  int available;
  int sums, fragments;
  int feed;  // For fetching the operands, and all else that lasts.

  int spare() const { return available - sums - fragments - feed; }
  // Whether there is room for a second set of fragments.
  bool reads_ahead() const { return spare() >= fragments; }
};
Registers registers_of(const Lowered& problem, const Tactic& tactic, const Chip& chip);

struct Schedule {
  int64_t tiles;  // In one column.
  int walkers;    // The blocks that share them.
};
Schedule schedule_of(const Tactic& tactic, const Tiling& tiling, int64_t rows, const Chip& chip);

bool is_valid(const Lowered& problem, const Tactic& tactic, const Chip& chip);
// The valid one of this name.
std::optional<Tactic> find_tactic(const Lowered& problem, const std::string& name, const Chip& chip,
                                  bool sparse = false);

}  // namespace octavo::cuda::warp_mma
