// How a chain is cut into blocks, and which cuts are worth timing.
#pragma once

#include "backends/cuda/chip.h"
#include "backends/cuda/separable/problem.h"

namespace octavo::cuda::separable {

struct Tactic {
  int rows = 0;  // Of a tile's outputs.
  int run = 0;   // A tile's input is four runs wide.
  int warps = 0;
  int groups = 0;             // Of a block: all, if there is a projection.
  int mmas = 0, filters = 0;  // A warp's task in the projection, with 16 pixels to an MMA.

  // A tile for small batches, where only latency counts. Other tiles share their code whatever their rows.
  bool is_small() const { return rows <= 2 && run <= 4; }
  std::string name() const;
};

// Empty if that is no tactic for the problem. It may still need more shared memory than a chip has.
std::optional<Tactic> parse_tactic(const Problem& problem, const std::string& name);

struct SharedMemory {
  int slabs_at, bytes;
};
SharedMemory shared_memory_of(const Problem& problem, const Tactic& tactic);

// How many blocks the registers of a multiprocessor should have room for.
int resident_blocks(const Problem& problem, const Tactic& tactic);

// How many slices of 32 channels of the projection's weights a warp has on their way.
int slices_ahead(const Problem& problem, const Tactic& tactic);

// The sizes of the depthwise convolution's images.
struct Sizes {
  Image input, output;
};
Sizes sizes_of(const Problem& problem, const Bindings& bindings);

// How many columns of the output a tile takes.
int64_t tile_columns(const Problem& problem, const Tactic& tactic, const Sizes& sizes);

// The best guess first.
std::vector<Tactic> promising_tactics(const Problem& problem, const Sizes& sizes, const Chip& chip);

}  // namespace octavo::cuda::separable
