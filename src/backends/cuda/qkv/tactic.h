// How a head's sequences are divided among blocks and warpgroups, and what that takes of a multiprocessor.
#pragma once

#include "backends/cuda/qkv/problem.h"

namespace octavo::cuda::qkv {

struct Tactic {
  int tokens;  // The most that the kernel holds, a multiple of 16.
  int chunk;   // The keys in one step of the softmax.
  int teams, team_size, mmas;
  int k;                  // The bytes of depth in a step of the product.
  bool resident = false;  // The weights stay in shared memory.
  bool paired = false;    // The blocks of two heads each load half of the input for both.
  bool sparse = false;    // See kernels/sparse.cuh.
  // Where the length is free: the tactics of the separate kernels, which take the lengths that do not suit.
  std::string product_tactic, attention_tactic;

  int rows() const { return 64 * team_size * mmas; }  // Of a block.
  int split() const {
    return static_cast<int>(divide_up(tokens, rows()));
  }  // The blocks that share a sequence.
  int consumers() const { return teams * team_size; }
  int threads() const { return 128 * (consumers() + 1); }
  bool falls_back() const { return !product_tactic.empty(); }
  // As in "128x128x64 t2w1m2 resident pair": tokens x chunk x k, teams, warpgroups in a team, MMAs in each.
  std::string name() const;
};

struct Resources {
  int steps, stages;
  int memories;  // For keys and values.
  int shared_bytes;
  // A thread's registers at the start, and afterwards if the loaders give theirs up.
  int first_registers, loader_registers, registers;
};
Resources resources_of(const Problem& problem, const Tactic& tactic, const Chip& chip);

// The blocks that divide the sequences of one head.
int64_t walkers_of(const Problem& problem, const Tactic& tactic, int64_t sequences, const Chip& chip);

// But for the fallback.
bool is_valid(const Problem& problem, const Tactic& tactic, const Chip& chip);

// Empty unless the tactic is valid for the problem. The fallback's names are for their families to check.
std::optional<Tactic> find_tactic(const Problem& problem, const std::string& name, const Chip& chip);

}  // namespace octavo::cuda::qkv
