// A team's use of the memory for one sequence's keys and values. Each of the two parts passes through the
// same stations on its own, so that one's wait hides behind the other's work: it is free, written, complete,
// read.
#pragma once

#include "backends/cuda/qkv/kernels/block.cuh"

namespace octavo::cuda::qkv {

template <class C>
class Lease {
 public:
  using Tile = typename Block<C>::Tile;

  OCTAVO_INLINE Lease(int team, u32 round) : team_(team), parity_(round % 2) {}

  OCTAVO_INLINE Tile& tile(int part) const { return B::get().memories[kOwn ? team_ : 0][part - kKeys]; }

  OCTAVO_INLINE void await_free(int part) const {
    const int previous = kOwn ? team_ : (team_ + C::kTeams - 1) % C::kTeams;
    B::get().read[part - kKeys][previous].wait(parity_ ^ (previous >= team_));
  }

  // After a warp has written its 16 rows from `token` on. Both parts are complete in this block once all the
  // team's warps have published their values.
  OCTAVO_INLINE void publish(int part, int token) const {
    if (C::kSplit > 1 || part == kValues) hopper::fence_for_async();
    if constexpr (C::kSplit > 1) {
      __syncwarp();
      if (token < C::kTokens && hopper::elect()) send(part, token);
    }
    if (part == kValues) hopper::sync_threads(team_ + 1, 32 * B::kTeamWarps);
  }

  OCTAVO_INLINE void await_other_blocks(int part) const {
    if (C::kSplit > 1) B::get().received[part - kKeys].wait(parity_);
  }

  // The MMAs that read the part have finished, so the arrival need order nothing.
  OCTAVO_INLINE void release(int part) const {
    Barrier& read = B::get().read[part - kKeys][team_];
    if constexpr (C::kSplit == 1) {
      if (hopper::elect()) read.arrive();
    } else if (const u32 rank = threadIdx.x % 32; rank < C::kSplit) {
      asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(hopper::address_in_block(&read, rank))
                   : "memory");
    }
    __syncwarp();
  }

 private:
  using B = Block<C>;
  static constexpr bool kOwn = C::kMemories == C::kTeams;

  // Copies the warp's rows to the same place in the cluster's other blocks.
  OCTAVO_INLINE void send(int part, int token) const {
    Barrier& received = B::get().received[part - kKeys];
    if (token == B::first_token())
      received.arrive_expecting(Tile::bytes_in(C::kTokens - min(B::kRows, C::kTokens - token)));
#pragma unroll
    for (int panel = 0; panel < Tile::kCount; ++panel) {
      const char* const from = tile(part).bytes + panel * Tile::kPanelBytes + token * Tile::kRowBytes;
#pragma unroll
      for (int distance = 1; distance < C::kSplit; ++distance) {
        const u32 rank = (blockIdx.x + distance) % C::kSplit;
        asm volatile(
            "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
                "r"(hopper::address_in_block(from, rank)),
            "r"(hopper::shared_address(from)), "n"(16 * Tile::kRowBytes),
            "r"(hopper::address_in_block(&received, rank))
            : "memory");
      }
    }
  }

  const int team_;
  const u32 parity_;
};

}  // namespace octavo::cuda::qkv
