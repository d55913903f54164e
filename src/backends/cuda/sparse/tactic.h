// How a sparse product is cut into tiles; see kernels/gemm.cuh. Every tactic is valid at every size.
#pragma once

#include <string>
#include <vector>

#include "backends/cuda/chip.h"
#include "backends/cuda/hopper/lowering.h"
#include "backends/cuda/sparse/kernels/params.h"

namespace octavo::cuda::sparse {

using hopper::Lowered;
using hopper::Pairing;

struct Tactic {
  int warpgroups, mmas;
  int rows, k;  // A tile's rows of input, and the bytes of depth in one step.
  int burst;    // Steps in a stage of the pipeline.
  bool held;    // The weights stay in registers.
  Pairing pairing;
  int chunk, slots;  // See kernels/staging.cuh.

  int filters() const { return 64 * warpgroups * mmas; }
  int threads() const { return 128 * (warpgroups + 1); }
  int loader_registers() const { return warpgroups == 2 ? 40 : 32; }
  int consumer_registers() const { return warpgroups == 3 ? 160 : 232; }
  // As in "128x192x128 w3b2 c64s2 held pair-inputs": rows x filters x k, warpgroups, burst, chunk, slots.
  std::string name() const;
};

// What follows from a problem and a tactic at any size.
struct Tiling {
  int columns;
  int steps, bursts;
  // Where each image lies in a slot. The first store lies on a load of its size, if there is one.
  std::vector<int> loads_at, stores_at;
  int slot_bytes;
  // Shared memory holds the barriers, the slots, the ring of inputs, and the ring of weights.
  int inputs_at, stage_inputs, stage_weights;
  int least_stages, most_stages;
};
Tiling tiling_of(const Lowered& problem, const Tactic& tactic, const Chip& chip);

struct Schedule {
  int64_t tiles;  // In one column.
  int walkers;    // The blocks that share them.
  int stages;

  int64_t tiles_per_block() const { return divide_up(tiles, walkers); }
};
Schedule schedule_of(const Tactic& tactic, const Tiling& tiling, int64_t rows, const Chip& chip);

std::vector<Tactic> valid_tactics(const Lowered& problem, const Chip& chip);

}  // namespace octavo::cuda::sparse
