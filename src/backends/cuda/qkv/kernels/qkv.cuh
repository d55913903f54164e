// The product that gives Q, K and V, and the attention that reads them, in one kernel for sm_90.
//
// A block owns one head, so its weights can stay in shared memory, and walks through the sequences. A *team*
// of warpgroups multiplies a sequence by those weights, keeps Q in registers, puts K and V in shared memory,
// and attends. Teams take sequences in turn, so that one's softmax overlaps the next one's product.
//
// With C::kSplit above 1, the blocks of a cluster each take a share of the tokens, and send each other their
// keys and values.
#pragma once

#include "backends/cuda/qkv/kernels/attend.cuh"
#include "backends/cuda/qkv/kernels/loaders.cuh"

namespace octavo::cuda::qkv {

template <class C>
class Qkv {
 public:
  static OCTAVO_INLINE void run(const Params& p) {
    const int warp = hopper::warp_index();
    let_next_kernel_start();
    if (warp < 4 && hopper::elect()) B::get().set_up(warp);
    attention::prefetch_params(p.attending);
    __syncthreads();
    if (C::kPaired || C::kSplit > 1) hopper::sync_cluster();

    if (warp < 4) {
      if constexpr (C::kRegisters > 0) hopper::shrink_registers<C::kLoaderRegisters>();
      if (warp == 0 && hopper::elect()) load_inputs<C>(p);
      if (warp == 1 && hopper::elect()) load_weights<C>(p);
    } else {
      if constexpr (C::kRegisters > 0) hopper::grow_registers<C::kRegisters>();
      consume(p, warp - 4);
    }
  }

 private:
  using B = Block<C>;
  using Tile = typename Memory<C>::Tile;

  static OCTAVO_INLINE void consume(const Params& p, int warp) {
    B& block = B::get();
    const int team = C::kTeams > 1 ? warp / B::kTeamWarps : 0, member = warp % B::kTeamWarps / 4;
    const int token = B::first_token() + member * C::kMmas * 64 + warp % 4 * 16;
    const bool own_memory = C::kMemories == C::kTeams;
    const int previous_user = own_memory ? team : (team + C::kTeams - 1) % C::kTeams;
    Memory<C>& memory = block.memories[own_memory ? team : 0];
    hopper::Cursor at;
    at.skip(team * C::kSteps, C::kStages);
    wait_for_previous_kernel();
    const Projection<C> projection(p, warp);

    u32 round = 0;
#pragma unroll 1
    for (int index = blockIdx.y + team * gridDim.y; index < p.sequences;
         index += C::kTeams * gridDim.y, ++round) {
      const attention::Item item{
          .sequence = B::sequence_at(p, index), .head = B::head(), .first_query = token};
      MaskProbe<C> probe(p.attending, item);
      if (C::kTeams > 1) block.turn[team].wait(round % 2 ^ (team == 0));
      hopper::Sums<C> sums;
      projection.multiply(member, round == 0, block.turn[(team + 1) % C::kTeams], at, sums);
      at.skip((C::kTeams - 1) * C::kSteps, C::kStages);
      const u32 masked = probe.masked_chunks();

      const u32 previous_use = round % 2 ^ (previous_user >= team);
      block.keys_read[previous_user].wait(previous_use);
      projection.template keep<kKeys>(sums, token, memory.keys);
      block.values_read[previous_user].wait(previous_use);
      projection.template keep<kValues>(sums, token, memory.values);
      hopper::fence_for_async();
      hopper::sync_threads(team + 1, 32 * B::kTeamWarps);
      if (C::kSplit > 1 && warp % B::kTeamWarps == 0 && hopper::elect()) send(memory, block.received[team]);
      Queries<C> queries;
      projection.round_queries(sums, queries);
      if (C::kSplit > 1) block.received[team].wait(round % 2);
      Attending<C>(p.attending, item, masked, queries, memory).run([&](int part) {
        release(part == kKeys ? block.keys_read[team] : block.values_read[team]);
      });
    }
    // Until then the other blocks may read this one's memory, or signal its barriers.
    if (C::kSplit > 1) block.keys_read[team].wait(round % 2 ^ 1), block.values_read[team].wait(round % 2 ^ 1);
  }

  // Copies this block's rows to the same place in the others.
  static OCTAVO_INLINE void send(const Memory<C>& memory, Barrier& received) {
    const int rows = min(B::kRows, C::kTokens - B::first_token());
    received.arrive_expecting(2 * Tile::bytes_in(C::kTokens - rows));
#pragma unroll
    for (int panel = 0; panel < 2 * Tile::kCount; ++panel) {
      const char* const from = (panel < Tile::kCount ? memory.keys : memory.values).bytes +
                               panel % Tile::kCount * Tile::kPanelBytes + B::first_token() * Tile::kRowBytes;
#pragma unroll
      for (int distance = 1; distance < C::kSplit; ++distance) {
        const u32 rank = (blockIdx.x + distance) % C::kSplit;
        asm volatile(
            "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
                "r"(hopper::address_in_block(from, rank)),
            "r"(hopper::shared_address(from)), "r"(rows * Tile::kRowBytes),
            "r"(hopper::address_in_block(&received, rank))
            : "memory");
      }
    }
  }

  // The MMAs that read the memory have finished, so the arrival need order nothing.
  static OCTAVO_INLINE void release(Barrier& released) {
    const u32 lane = threadIdx.x % 32;
    if constexpr (C::kSplit == 1) {
      if (hopper::elect()) released.arrive();
    } else if (lane < C::kSplit) {
      asm volatile(
          "mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(hopper::address_in_block(&released, lane))
          : "memory");
    }
    __syncwarp();
  }
};

}  // namespace octavo::cuda::qkv
