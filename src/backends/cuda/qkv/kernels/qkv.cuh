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
#include "backends/cuda/qkv/kernels/sparse.cuh"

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
  using Product = typename Types<Projection<C>, SparseProjection<C>>::template At<C::kSparse>;

  static OCTAVO_INLINE void consume(const Params& p, int warp) {
    B& block = B::get();
    const int team = C::kTeams > 1 ? warp / B::kTeamWarps : 0, member = warp % B::kTeamWarps / 4;
    const int token = B::first_token() + member * C::kMmas * 64 + warp % 4 * 16;
    hopper::Cursor at;
    at.skip(team * C::kSteps, C::kStages);
    wait_for_previous_kernel();
    const Product projection(p, warp);

    u32 round = 0;
#pragma unroll 1
    for (int index = blockIdx.y + team * gridDim.y; index < p.sequences;
         index += C::kTeams * gridDim.y, ++round) {
      const attention::Item item{
          .sequence = B::sequence_at(p, index), .head = B::head(), .first_query = token};
      MaskProbe<C> probe(p.attending, item);
      if (C::kTeams > 1) block.turn[team].wait(round % 2 ^ (team == 0));
      typename Product::Sums sums;
      projection.multiply(member, round == 0, block.turn[(team + 1) % C::kTeams], at, sums);
      at.skip((C::kTeams - 1) * C::kSteps, C::kStages);
      const u32 masked = probe.masked_chunks();

      const Lease<C> lease(team, round);
      Queries<C> queries;
      if constexpr (C::kSparse) {
        projection.share(sums, team, token, lease, queries);
      } else {
        projection.template keep<kKeys>(sums, token, lease);
        projection.template keep<kValues>(sums, token, lease);
        projection.round_queries(sums, queries);
      }
      Attending<C>(p.attending, item, masked, queries, lease).run();
    }
    // Until then the other blocks may read this one's memory, or signal its barriers.
    const Lease<C> next(team, round);
    if (C::kSplit > 1) next.await_free(kKeys), next.await_free(kValues);
  }
};

}  // namespace octavo::cuda::qkv
