// How a chain shares out a multiprocessor's registers and shared memory. Sizes play no part in that, so every
// tactic is valid at every size.
#pragma once

#include "backends/cuda/bottleneck/pattern.h"
#include "backends/cuda/chip.h"

namespace octavo::cuda::bottleneck {

struct Tactic {
  int teams;
  int slots;      // The blocks of the residual that a team fetches ahead; 0 if there is none.
  bool streamed;  // The weights pass through a ring, and do not all stay in shared memory.
  bool prefetch;  // A tile's whole residual is brought to L2 when the tile begins.

  // As in "t3r2 streamed prefetch".
  std::string name() const;
};

// The order of the weights; see kernels/weights.cuh. It does not depend on the tactic.
struct Pieces {
  int count, bytes;
  int head_steps;  // In each of the head's pieces but the last.
};
Pieces pieces_of(const Pattern& pattern);

// See kernels/patch.cuh. A patch has a *plane* for each `row_bytes` of channels.
struct PatchShape {
  int row_bytes = kBlock;
  int copies = 0, copied_rows = 0;  // Of a plane.
  int band_pitch = 0;               // In rows.
  int plane_bytes = 0, bytes = 0;
};

struct SharedLayout {
  PatchShape patch;
  int stages;  // Of the weights.
  int weights_at, patches_at, slots_at, bytes;
};
SharedLayout layout_of(const Pattern& pattern, const Tactic& tactic, const Chip& chip);

std::vector<Tactic> valid_tactics(const Pattern& pattern, const Chip& chip);
// The few that may beat the separate layers on this many pixels, with the best guess first.
std::vector<Tactic> promising_tactics(const Pattern& pattern, int64_t pixels, const Chip& chip);

}  // namespace octavo::cuda::bottleneck
