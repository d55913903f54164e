// What a block keeps in shared memory, and which head, tokens and sequences it takes.
#pragma once

#include "backends/cuda/attention/kernels/panels.cuh"
#include "backends/cuda/qkv/kernels/params.h"
#include "backends/cuda/sparse/kernels/params.h"

namespace octavo::cuda::qkv {

using hopper::Barrier;

template <class C>
struct Block {
  static constexpr int kRows = 64 * C::kMmas * C::kTeamSize, kTeamWarps = 4 * C::kTeamSize;
  // Of a step.
  static constexpr int kInputBytes = kRows * C::kTileK,
                       kWeightBytes = sparse::weight_bytes(C::kTileN, C::kTileK, C::kSparse);
  using Tile = attention::Panels<C::kTokens, C::kDepth>;
  static_assert(C::kSplit == 1 || (C::kTeams * C::kMmas == 1 && !C::kPaired));

  // A sequence's keys and values: one for each team, or one that they use in turn.
  Tile memories[C::kMemories][2];
  char weights[C::kResident ? C::kSteps : C::kStages][kWeightBytes];
  char inputs[C::kStages][kInputBytes];
  hopper::ColumnGroup columns[C::kTileN / 16];
  float vectors[C::Steps::Loads::kCount * C::kTileN + 4];  // What the steps read. No array may be empty.

  Barrier full[kMostStages], empty[kMostStages], resident[kMostResidentSteps];
  Barrier turn[kMostTeams];  // The team may multiply.
  // For keys, then values: no block's team reads them any more; the other blocks' rows have come.
  Barrier read[2][kMostTeams], received[2];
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
      for (int team = 0; team < C::kTeams; ++team)
        turn[team].init(kTeamWarps), read[0][team].init(C::kSplit * kTeamWarps),
            read[1][team].init(C::kSplit * kTeamWarps);
      received[0].init(1), received[1].init(1);
      constants.init(1);
    }
    hopper::fence_for_async();
  }
};

}  // namespace octavo::cuda::qkv
