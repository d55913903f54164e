// What a block keeps in shared memory, and which head, tokens and sequences it takes.
#pragma once

#include "backends/cuda/attention/kernels/panels.cuh"
#include "backends/cuda/qkv/kernels/params.h"

namespace octavo::cuda::qkv {

using hopper::Barrier;

// One head's keys and values, for a whole sequence.
template <class C>
struct Memory {
  using Tile = attention::Panels<C::kTokens, C::kDepth>;
  Tile keys, values;
};

template <class C>
struct Block {
  static constexpr int kRows = 64 * C::kMmas * C::kTeamSize, kTeamWarps = 4 * C::kTeamSize;
  static constexpr int kInputBytes = kRows * C::kTileK, kWeightBytes = C::kTileN * C::kTileK;  // Of a step.
  // The blocks of a pair take two heads of the same tokens, or else the halves of one head's tokens.
  static constexpr bool kShareInputs = C::kPaired && C::kSplit == 1,
                        kShareWeights = C::kPaired && C::kSplit > 1;
  static_assert(!C::kPaired || C::kSplit <= 2);

  Memory<C> memories[C::kMemories];  // One for each team, or one that they use in turn.
  char weights[C::kResident ? C::kSteps : C::kStages][kWeightBytes];
  char inputs[C::kStages][kInputBytes];
  hopper::ColumnGroup columns[C::kTileN / 16];
  float vectors[C::Steps::Loads::kCount * C::kTileN + 4];  // What the steps read. No array may be empty.

  Barrier full[kMostStages], empty[kMostStages], resident[kMostResidentSteps];
  // By team: it may multiply; the other blocks' rows have come; no block reads its keys, or values, any more.
  Barrier turn[kMostTeams], received[kMostTeams], keys_read[kMostTeams], values_read[kMostTeams];
  Barrier constants;

  static OCTAVO_INLINE Block& get() {
    static_assert(sizeof(Block) == C::kSharedBytes);
    return *reinterpret_cast<Block*>(hopper::shared_memory);
  }

  static OCTAVO_INLINE int head() { return blockIdx.x / C::kSplit; }
  static OCTAVO_INLINE int first_token() { return blockIdx.x % C::kSplit * kRows; }
  static OCTAVO_INLINE int sequence_at(const Params& p, int index) {
    return p.attending.reverse ? p.sequences - 1 - index : index;
  }

  // For one thread in each of four warps.
  OCTAVO_INLINE void set_up(int warp) {
    if (warp == 0) hopper::init_barriers(full, C::kStages, C::kResident ? 1 : 2);
    if (warp == 1) hopper::init_barriers(empty, C::kStages, C::kPaired ? 2 * kTeamWarps : kTeamWarps);
    if (warp == 2 && C::kResident) hopper::init_barriers(resident, C::kSteps, 1);
    if (warp == 3) {
#pragma unroll
      for (int team = 0; team < C::kTeams; ++team) {
        turn[team].init(kTeamWarps), received[team].init(1);
        keys_read[team].init(C::kSplit * kTeamWarps), values_read[team].init(C::kSplit * kTeamWarps);
      }
      constants.init(1);
    }
    hopper::fence_for_async();
  }
};

}  // namespace octavo::cuda::qkv
