// The attention kernels' tactics: which fit a layer, and what they take of a multiprocessor.
#pragma once

#include "backends/cuda/chip.h"
#include "plan/layer.h"

namespace octavo::cuda::attention {

// What a kernel is compiled for.
struct Problem {
  const Layer& layer;
  const Attention& attention;
  int depth, width;
  int mask;         // kNoMask, kKeyMask or kGeneralMask.
  bool dense_mask;  // Its keys are adjacent.
};
Problem problem_of(const Layer& layer);

enum class Engine { kWgmma, kMma, kSimt };

struct Tactic {
  Engine engine = Engine::kSimt;
  // The warpgroups (wgmma) or warps (mma) that divide an item's queries, and the queries of each.
  int members = 1, rows = 0;
  // wgmma: teams, each with items of its own. mma: warps that split the keys of the same queries.
  int ways = 1;
  int keys = 0;  // In one step of the softmax.
  int stages = 0;
  bool copied = false;  // Tiles come by the copy engine.

  int queries() const { return members * rows; }
  int chunk() const { return engine == Engine::kMma ? ways * keys : keys; }
  int threads() const;
  std::string name() const;
  bool operator==(const Tactic&) const = default;
};

Tactic wgmma_tactic(int teams, int team_size, int keys, int stages);
Tactic mma_tactic(int warps, int rows, int splits, int keys, bool copied);
Tactic simt_tactic();

bool is_valid(const Problem& problem, const Tactic& tactic, const Chip& chip);

// Enough for this many keys.
int shared_bytes(const Problem& problem, const Tactic& tactic, int64_t keys = INT32_MAX);
// What wgmma's computing warps take from its loading ones to have in all, or 0 if an even share will do.
int claimed_registers(const Problem& problem, const Tactic& tactic);

// Empty unless the tactic is valid for the problem.
std::optional<Tactic> find_tactic(const Problem& problem, const std::string& name, const Chip& chip);

}  // namespace octavo::cuda::attention
