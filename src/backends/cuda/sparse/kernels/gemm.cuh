// A product with 2:4 sparse weights as an implicit GEMM. Only an MMA's first operand can be sparse, so the
// filters are its 64 rows, and the tile's C::kRows rows of input are its columns.
//
// A block owns one column of filters (blockIdx.x) and walks down the rows. Its warpgroups read the same
// inputs, and each has C::kMmas times 64 of the filters. In the first warpgroup one warp loads, and the
// others are porters; see staging.cuh.
//
// At its full rate a sparse MMA takes all of shared memory's bandwidth for the inputs alone, so reading the
// weights from there adds a sixth or more. Where they fit, they are therefore *held* in registers. Otherwise
// they are *streamed* with the inputs, and tiles are as large as the registers allow.
#pragma once

#include "backends/cuda/sparse/kernels/epilogue.cuh"

namespace octavo::cuda::sparse {

template <class C>
class Gemm {
 public:
  static OCTAVO_INLINE void run(const Params& p) {
    const int warp = warp_index();
    let_next_kernel_start();
    const int counted_rows = C::kCounted ? *p.product.token_count : 0;
    if (warp < 4 && elect()) set_up(p, warp);
    __syncthreads();
    if (kPaired) sync_cluster();
    const Work<C> work{p.product, C::kCounted ? __shfl_sync(~0u, counted_rows, 0) : 0};

    if (warp < 4) {
      if constexpr (C::kWarpgroups > 1) shrink_registers<C::kLoaderRegisters>();
      if (warp == 0 && elect()) load(p.product, work);
      if (warp > 0 && warp <= C::kWarpgroups && elect()) Porter<C>(p, work, warp - 1).run();
    } else {
      if constexpr (C::kWarpgroups > 1) grow_registers<C::kConsumerRegisters>();
      if constexpr (kHeld) {
        consume_with_held_weights(p, work, warp / 4 - 1);
      } else {
        consume_with_streamed_weights(p, work, warp / 4 - 1);
      }
    }
  }

 private:
  static constexpr bool kHeld = C::kHeldBursts > 0;
  static constexpr bool kShareInputs = Pairing(C::kPairing) == Pairing::kInputs;
  static constexpr bool kShareWeights = Pairing(C::kPairing) == Pairing::kWeights;
  static constexpr bool kPaired = kShareInputs || kShareWeights;
  // A stage holds a burst of C::kBurst steps, each C::kTileK bytes deep. Its MMAs go kDepths deep.
  static constexpr int kStepDepths = C::kTileK / kSliceDepth, kDepths = C::kBurst * kStepDepths;
  static constexpr int kStepInputs = C::kRows * C::kTileK, kStageInputs = C::kBurst * kStepInputs;
  static constexpr int kDepthWeights = C::kWarpgroups * C::kMmas * kSliceBytes;
  static constexpr int kStageWeights = kHeld ? 0 : kDepths * kDepthWeights;
  static_assert(C::kWarpgroups <= kMaxWarpgroups && C::kRows % C::kChunk == 0 && C::kChunk % 32 == 0);

  static OCTAVO_INLINE void set_up(const Params& p, int warp) {
    Barriers& all = barriers();
    if (warp == 0) {
      all.requested = 0;
      prefetch_map(p.product.input);
      init_barriers(all.full, p.product.stages, 1);
    } else {
      if (warp == 1) init_barriers(all.empty, p.product.stages, (kPaired ? 8 : 4) * C::kWarpgroups);
      if (warp == 2 && kHeld) init_barriers(all.turn, C::kWarpgroups, 4);
      init_barriers(all.ready[warp - 1], p.slots, 1);
      init_barriers(all.staged[warp - 1], p.slots, 4);
    }
    fence_for_async();
  }

  // Also tells the stage's barrier of all that is to come. Zero fill and the other block's half count too.
  static OCTAVO_INLINE void load_weights(const ProductParams& p, int burst, int stage) {
    Barrier& full = barriers().full[stage];
    full.arrive_expecting(kStageWeights + C::kBurst * C::kTileK * p.copied_rows);
    if (kHeld) return;
    constexpr int kOwn = kShareWeights ? kStageWeights / 2 : kStageWeights;
    const int half = kShareWeights ? cluster_rank() * kOwn : 0;
    copy_bytes(
        {shared_address(shared_memory) + p.weights_at + stage * kStageWeights + half, full, kShareWeights},
        p.weights + u64(blockIdx.x * p.bursts + burst) * kStageWeights + half, kOwn, p.evict_weights);
  }

  static OCTAVO_INLINE void load(const ProductParams& p, const Work<C>& work) {
    const u64 policy = l2_policy(p.evict_input);
    const int half = kShareInputs ? cluster_rank() * C::kRows / 2 : 0;
    const u32 inputs = shared_address(shared_memory) + p.inputs_at + half * C::kTileK;
    // Weights are constant, so the ring's first lap of them arrives while the previous kernel is working.
    int early = blockIdx.y < work.tiles() ? min(p.stages, p.bursts) : 0;
#pragma unroll 1
    for (int burst = 0; burst < early; ++burst) load_weights(p, burst, burst);
    wait_for_previous_kernel();
    Cursor at;
    u32 requested = 0;
    for (int tile = blockIdx.y; tile < work.tiles(); tile += gridDim.y, early = 0) {
      const Position row = locate(p, work.rows_of(tile).first + half);
      const int x = row.x * p.x.stride + p.x.start, y = row.y * p.y.stride + p.y.start;
      int byte = 0, tap_x = 0, tap_y = 0;
#pragma unroll 1
      for (int burst = 0; burst < p.bursts; ++burst, at.next(p.stages)) {
        if (burst >= early) {
          barriers().empty[at.stage].wait(at.parity ^ 1);
          load_weights(p, burst, at.stage);
        }
        if (kPaced<C>) barriers().requested = ++requested;
#pragma unroll
        for (int step = 0; step < C::kBurst; ++step) {
          const Destination to{inputs + at.stage * kStageInputs + step * kStepInputs,
                               barriers().full[at.stage], kShareInputs};
          if (C::kIm2col) {
            copy_im2col(to, &p.input, policy, byte, x, y, row.image, tap_x * p.x.dilation.value,
                        tap_y * p.y.dilation.value);
          } else {
            copy_rows(to, &p.input, policy, byte, row.index);
          }
          byte += C::kTileK;
          if ((C::kIm2col || C::kPasses > 1) && byte >= p.depth) byte = 0, ++tap_x;
          if (tap_x == p.x.taps) tap_x = 0, ++tap_y;
          if (C::kPasses > 1 && tap_y == p.y.taps) tap_y = 0;
        }
      }
    }
    // A paired block must stay alive until the other one has signalled its barriers for the last time.
#pragma unroll 1
    for (int i = 0; kPaired && i < p.stages; ++i, at.next(p.stages))
      barriers().empty[at.stage].wait(at.parity ^ 1);
  }

  static OCTAVO_INLINE u64 inputs_of(const ProductParams& p, int stage, int depth) {
    const u64 ring = describe_operand<C::kTileK>(shared_address(shared_memory) + p.inputs_at);
    return advance(advance(ring, stage * kStageInputs),
                   depth / kStepDepths * kStepInputs + depth % kStepDepths * kSliceDepth);
  }

  static OCTAVO_INLINE void release(int stage) {
    if (!elect()) return;
    barriers().empty[stage].arrive();
    if (kPaired) barriers().empty[stage].arrive_in_other_block();
  }

  static OCTAVO_INLINE void await_sums(TileSums<C>& sums) {
    mma_wait<0>();
#pragma unroll
    for (int i = 0; i < C::kMmas * C::kRows / 2; ++i) pin(sums[i / (C::kRows / 2)][i % (C::kRows / 2)]);
  }

  // The warpgroups take turns at a tile, so that one's epilogue overlaps the others' MMAs. The ring holds at
  // least a whole tile.
  static OCTAVO_INLINE void consume_with_held_weights(const Params& params, const Work<C>& work,
                                                      int warpgroup) {
    const ProductParams& p = params.product;
    constexpr int kAllDepths = C::kHeldBursts * kDepths;
    Vector<u32, 4> kept[kAllDepths][C::kMmas];
    u32 places[kAllDepths][C::kMmas];
    const char* slices =
        p.weights + u64(blockIdx.x) * kAllDepths * kDepthWeights + warpgroup * C::kMmas * kSliceBytes;
#pragma unroll
    for (int depth = 0; depth < kAllDepths; ++depth) {
#pragma unroll
      for (int m = 0; m < C::kMmas; ++m) {
        const char* slice = slices + depth * kDepthWeights + m * kSliceBytes;
        kept[depth][m] = reinterpret_cast<const Vector<u32, 4>*>(slice)[threadIdx.x % 128];
        places[depth][m] = reinterpret_cast<const u32*>(slice + kKeptBytes)[threadIdx.x % 128];
      }
    }
    Finisher<C> finisher(params, warpgroup);

    Cursor at;
    u32 turn = warpgroup == 0;
#pragma unroll 1
    for (int tile = blockIdx.y; tile < work.tiles(); tile += gridDim.y, turn ^= 1) {
      if (C::kWarpgroups > 1) barriers().turn[warpgroup].wait(turn);
      TileSums<C> sums;
      int previous = 0;
#pragma unroll
      for (int burst = 0; burst < C::kHeldBursts; ++burst, at.next(p.stages)) {
        barriers().full[at.stage].wait(at.parity);
        // The next warpgroup takes about a burst to wake.
        if (C::kWarpgroups > 1 && burst == C::kHeldBursts - 1 && elect())
          barriers().turn[warpgroup + 1 == C::kWarpgroups ? 0 : warpgroup + 1].arrive();
        mma_begin();
#pragma unroll
        for (int i = 0; i < kDepths * C::kMmas; ++i) {
          const int depth = burst * kDepths + i / C::kMmas, m = i % C::kMmas;
          C::mma(sums[m], kept[depth][m].words, inputs_of(p, at.stage, i / C::kMmas), places[depth][m],
                 depth > 0);
        }
        mma_commit();
        if (burst > 0) mma_wait<1>(), release(previous);
        previous = at.stage;
      }
      await_sums(sums);
      release(previous);
      finisher.finish(work.rows_of(tile).first, sums);
    }
  }

  static OCTAVO_INLINE void consume_with_streamed_weights(const Params& params, const Work<C>& work,
                                                          int warpgroup) {
    const ProductParams& p = params.product;
    const int own_at = p.weights_at + warpgroup * C::kMmas * kSliceBytes;
    const u64 weights = describe_operand<32>(shared_address(shared_memory) + own_at);
    const char* own_places = shared_memory + own_at + kKeptBytes + threadIdx.x % 128 * 4;
    const auto slice_at = [](int i) { return i / C::kMmas * kDepthWeights + i % C::kMmas * kSliceBytes; };
    Finisher<C> finisher(params, warpgroup);

    Cursor at;
    // An MMA may read its register of places until it ends, so a burst is waited for before the next one's
    // are loaded. The other warpgroups fill the gap.
    const auto multiply = [&](TileSums<C>& sums, bool first) {
      barriers().full[at.stage].wait(at.parity);
      u32 places[kDepths * C::kMmas];
#pragma unroll
      for (int i = 0; i < kDepths * C::kMmas; ++i)
        places[i] = *reinterpret_cast<const u32*>(own_places + at.stage * kStageWeights + slice_at(i));
#pragma unroll
      for (u32& word : places) asm volatile("" : "+r"(word));
      mma_begin();
#pragma unroll
      for (int i = 0; i < kDepths * C::kMmas; ++i) {
        C::mma(sums[i % C::kMmas], advance(advance(weights, at.stage * kStageWeights), slice_at(i)),
               inputs_of(p, at.stage, i / C::kMmas), places[i], !first || i >= C::kMmas);
      }
      mma_commit();
      await_sums(sums);
      release(at.stage);
      at.next(p.stages);
    };
#pragma unroll 1
    for (int tile = blockIdx.y; tile < work.tiles(); tile += gridDim.y) {
      TileSums<C> sums;
      multiply(sums, true);
#pragma unroll 1
      for (int burst = 1; burst < p.bursts; ++burst) multiply(sums, false);
      finisher.finish(work.rows_of(tile).first, sums);
    }
  }
};

}  // namespace octavo::cuda::sparse
