// How a product is cut into tiles. A tactic fixes the code and the order of the weights; the grid and the
// depth of the pipeline follow from the sizes at each launch, so every tactic is valid at every size.
#pragma once

#include "backends/cuda/chip.h"
#include "backends/cuda/hopper/kernels/params.h"
#include "backends/cuda/hopper/lowering.h"

namespace octavo::cuda::hopper {

struct Tactic {
  bool patch = false;  // kernels/patch.cuh rather than kernels/gemm.cuh.
  int teams, team_size, mmas;
  int n, k;               // A tile's filters, and the bytes of depth in one step.
  int burst = 1;          // Steps in a stage of the pipeline.
  bool resident = false;  // The weights stay in shared memory.
  Pairing pairing = Pairing::kNone;
  bool compact = false;  // Takes half a multiprocessor, so that the next kernel can start beside it.
  bool cached = false;   // Leaves the rest of the multiprocessor's memory to L1, through which gathers pass.
  bool direct = false;   // Images that the steps read go to registers, and not through shared memory.
  int split = 1;         // The blocks that share a tile's depth; see kernels/split.cuh.

  int m() const { return 64 * team_size * mmas; }
  int consumers() const { return teams * team_size; }
  int sums() const { return mmas * n / 2; }  // In a thread.
  int threads() const { return 128 * (consumers() + (patch ? 0 : 1)); }
  // As in "gemm 192x128x128 t1w3b2 resident pair-inputs": m x n x k, teams, warpgroups in a team, burst.
  std::string name() const;
};

// What follows from a problem and a tactic at any size.
struct Tiling {
  int columns;
  int depth;  // The bytes of an input pixel that a column reads, or of a packed cell.
  int chunks, steps;
  int bursts;          // In a block's share of the depth.
  int taps_y, taps_x;  // Over cells, if the input is packed.
  int patch_height = 0, patch_width = 0, plane_bytes = 0;
  int slot_sets;  // 0 for a direct tactic.
  // Shared memory: offsets, the size of a stage, and the range of stages that can run.
  int slots_at, inboxes_at, weights_at;
  int64_t resident_bytes, stage_bytes;
  int least_stages;

  int64_t shared_bytes(int stages) const { return weights_at + resident_bytes + stages * stage_bytes; }
};
Tiling tiling_of(const Lowered& problem, const Tactic& tactic);

// The first byte of an input pixel that a column reads; as first_input_byte() in kernels/epilogue.cuh.
int first_byte_of(const Lowered& problem, const Tactic& tactic, int column);

struct Schedule {
  int64_t tiles;  // In one column.
  int walkers;    // The blocks that share them.
  int stages;

  int64_t tiles_per_block() const { return divide_up(tiles, walkers); }
};
Schedule schedule_of(const Tactic& tactic, const Tiling& tiling, const Grid& grid, const Chip& chip);

std::vector<Tactic> valid_tactics(const Lowered& problem, const Chip& chip);
// The valid one of this name.
std::optional<Tactic> find_tactic(const Lowered& problem, const std::string& name, const Chip& chip);

}  // namespace octavo::cuda::hopper
