// The weights of all links in shared memory. A tile takes them as C::kPieces equal *pieces*, in order.
//
// If there is a stage for each piece, they are loaded once. Otherwise the stages are a ring that all teams
// share, and the last warp to finish with a piece asks for the next one. No warp is set aside for loading,
// since that would cost the others a quarter of their registers.
#pragma once

#include "backends/cuda/bottleneck/kernels/blocks.cuh"

namespace octavo::cuda::bottleneck {

struct Barriers {
  Barrier pieces[kMaxStages], patches[kMaxTeams], columns;
  u32 finished[kMaxStages];  // How many warps have done with a stage's piece.

  static OCTAVO_INLINE Barriers& get() { return *reinterpret_cast<Barriers*>(shared_memory); }
};
static_assert(sizeof(Barriers) <= kPaddingAt);

template <class C>
class Weights {
 public:
  // For one thread. Weights are constant, so this need not wait for the previous kernel.
  static OCTAVO_INLINE void start(const ChainParams& p) {
    init_barriers(Barriers::get().pieces, C::kStages, 1);
    fence_for_async();
#pragma unroll 1
    for (int stage = 0; stage < C::kStages; ++stage) {
      if (kStreamed) Barriers::get().finished[stage] = 0;
      request(p, stage, stage);
    }
  }

  // In a *round* each team takes one tile, while there are any. `first_tile` is that of team 0.
  OCTAVO_INLINE void begin_round(const ChainParams& p, int first_tile) {
    readers_ = 0;
#pragma unroll
    for (int team = 0; team < C::kTeams; ++team)
      readers_ += is_tile(p, first_tile + team * p.team_step) ? 4 : 0;
    last_round_ = !is_tile(p, first_tile + C::kTeams * p.team_step);
  }

  // Returns the piece's first block as an operand.
  OCTAVO_INLINE u64 acquire(int piece) {
    const u32 stage = kStreamed ? newest_.stage : piece;
    Barriers::get().pieces[stage].wait(kStreamed ? newest_.parity : 0);
    newest_.next(C::kStages);
    return advance(describe_operand<kBlock>(address(0)), stage * C::kPieceBytes);
  }

  // Call once the piece's MMAs have ended.
  OCTAVO_INLINE void release(const ChainParams& p, int piece) {
    if constexpr (kStreamed) {
      const int next = piece + C::kStages;
      if ((next < C::kPieces || !last_round_) && elect() &&
          atomicInc(&Barriers::get().finished[oldest_.stage], readers_ - 1) == readers_ - 1)
        request(p, oldest_.stage, next < C::kPieces ? next : next - C::kPieces);
      __syncwarp();
      oldest_.next(C::kStages);
    }
  }

 private:
  static constexpr bool kStreamed = C::kStages < C::kPieces;
  static_assert(C::kStages <= kMaxStages && (!kStreamed || C::kStages > 2), "a warp holds two pieces");

  static OCTAVO_INLINE u32 address(int stage) {
    return shared_address(shared_memory) + C::kWeightsAt + stage * C::kPieceBytes;
  }

  static OCTAVO_INLINE void request(const ChainParams& p, int stage, int piece) {
    Barrier& full = Barriers::get().pieces[stage];
    full.arrive_expecting(C::kPieceBytes);
    copy_bytes({address(stage), full}, p.weights + piece * C::kPieceBytes, C::kPieceBytes);
  }

  Cursor newest_, oldest_;
  u32 readers_;
  bool last_round_;
};

}  // namespace octavo::cuda::bottleneck
