// Up to four convolutions that pass their codes on in registers:
//
//   head (K x K) --> expand (1 x 1) --> reduce (1 x 1)
//                      ^ residual: a tensor, or the shortcut (1 x 1, any stride)
//
// Only `expand` must exist. This is a bottleneck block that has been rotated so that its window comes first:
// all that follows is pointwise, so no tile computes anything twice.
//
// Each of C::kTeams warpgroups takes tiles of 64 pixels on its own, and hides the others' latencies. The wide
// tensor exists only a block at a time. That block is stored, and at once becomes a step of reduce's depth.
#pragma once

#include "backends/cuda/bottleneck/kernels/patch.cuh"

namespace octavo::cuda::bottleneck {

template <class C>
class Team {
 public:
  static OCTAVO_INLINE void run(const ChainParams& p) {
    const int warp = warp_index();
    let_next_kernel_start();
    if (warp == 0 && elect()) Weights<C>::start(p);
    if (warp == 1 && elect()) request_columns(p);
    if constexpr (kHasHead)
      if (warp == 2) Patch<C>::start(p);
    __syncthreads();
    wait_for_previous_kernel();
    const int first_tile = p.first_tile + blockIdx.x * p.block_step + warp / 4 * p.team_step;
    Team(p, warp, first_tile).walk(first_tile);
  }

 private:
  using Head = typename C::Head;
  using Shortcut = typename C::Shortcut;
  using Expand = typename C::Expand;
  using Reduce = typename C::Reduce;
  static constexpr bool kHasHead = Head::kBlocks > 0, kHasShortcut = Shortcut::kBlocks > 0,
                        kHasReduce = Reduce::kBlocks > 0;
  // The head's weights come first. Each later piece has those of the other links for one wide block.
  static constexpr int kHeadPieces = C::kPieces - Expand::kBlocks;
  static constexpr int kExpandAt = Shortcut::kDepth * kBlockBytes,
                       kReduceAt = kExpandAt + Expand::kDepth * kBlockBytes;
  static_assert(C::kTeams <= kMaxTeams);

  static OCTAVO_INLINE void request_columns(const ChainParams& p) {
    constexpr int kBytes =
        (Head::kBlocks + Shortcut::kBlocks + Expand::kBlocks + Reduce::kBlocks) * kBlockColumnBytes;
    Barrier& full = Barriers::get().columns;
    full.init(1);
    fence_for_async();
    full.arrive_expecting(kBytes);
    copy_bytes({shared_address(shared_memory) + kColumnsAt, full}, p.columns, kBytes);
  }

  OCTAVO_INLINE Team(const ChainParams& p, int warp, int first_tile)
      : p_(p), team_(warp / 4), patch_(warp), residuals_(p, first_tile) {}

  OCTAVO_INLINE void walk(int first_tile) {
    const int tile_step = C::kTeams * p_.team_step;
    if constexpr (kHasHead) patch_.request(p_, first_tile);
    Barriers::get().columns.wait(0);
#pragma unroll 1
    for (int tile = first_tile; is_tile(p_, tile); tile += tile_step) {
      const Pixels pixels(p_, tile);
      weights_.begin_round(p_, tile - team_ * p_.team_step);
      if constexpr (C::kPrefetch) prefetch<Expand::kBlocks>(p_.residual, pixels);
      Codes narrow[Expand::kDepth], side[kHasShortcut ? Shortcut::kDepth : 1];
      if constexpr (kHasShortcut) load_input<Shortcut>(p_, tile, tile + tile_step, side);
      if constexpr (kHasHead) {
        convolve(tile, tile + tile_step, pixels, narrow);
      } else {
        load_input<Expand>(p_, tile, tile + tile_step, narrow);
      }
      expand_and_reduce(pixels, narrow, side);
    }
  }

  // One piece's operands are loaded while the MMAs of the one before run.
  OCTAVO_INLINE void convolve(int tile, int next_tile, const Pixels& pixels, Codes* results) {
    constexpr int kSteps = C::kTapsY * C::kTapsX * Head::kDepth;
    BlockSums sums[Head::kBlocks];
    patch_.acquire(p_, tile);
#pragma unroll
    for (int piece = 0; piece < kHeadPieces; ++piece) {
      const int first = piece * C::kPieceSteps, steps = min(C::kPieceSteps, kSteps - first);
      Codes codes[C::kPieceSteps];
#pragma unroll
      for (int i = 0; i < C::kPieceSteps; ++i)
        if (i < steps) codes[i] = patch_.load(p_, first + i);
      const u64 weights = weights_.acquire(piece);
      mma_begin();
#pragma unroll
      for (int i = 0; i < C::kPieceSteps * Head::kBlocks; ++i) {
        if (const int step = i / Head::kBlocks; step < steps) {
          sums[i % Head::kBlocks].template multiply<typename Head::Input>(
              codes[step], advance(weights, i * kBlockBytes), first + step > 0);
        }
      }
      mma_commit();
      if (piece == 0) continue;
      mma_wait<1>();
      weights_.release(p_, piece - 1);
    }
    patch_.release(p_, next_tile);
    mma_wait<0>();
    weights_.release(p_, kHeadPieces - 1);
#pragma unroll
    for (int block = 0; block < Head::kBlocks; ++block)
      results[block] = finish<Head>(p_, pixels, block, sums[block]);
  }

  template <class Link>
  static OCTAVO_INLINE void multiply(BlockSums& sums, const Codes* input, u64 weights) {
    mma_begin();
#pragma unroll
    for (int i = 0; i < Link::kDepth; ++i)
      sums.multiply<typename Link::Input>(input[i], advance(weights, i * kBlockBytes), i > 0);
    mma_commit();
  }

  // Nothing waits for reduce's MMAs alone: they end with the first ones of the next block.
  OCTAVO_INLINE void expand_and_reduce(const Pixels& pixels, const Codes* narrow, const Codes* side) {
    BlockSums reduced[kHasReduce ? Reduce::kBlocks : 1] = {};
#pragma unroll 1
    for (int block = 0; block < Expand::kBlocks; ++block) {
      const int piece = kHeadPieces + block;
      const u64 weights = weights_.acquire(piece);
      Codes residual{};
      if constexpr (kHasShortcut) {
        BlockSums sums;
        multiply<Shortcut>(sums, side, weights);
        mma_wait<0>();
        residual = finish<Shortcut>(p_, pixels, block, sums);
      }
      BlockSums sums;
      multiply<Expand>(sums, narrow, advance(weights, kExpandAt));
      if constexpr (C::kSlots > 0) residual = residuals_.take();
      mma_wait<0>();
      if (!kHasReduce || block > 0) weights_.release(p_, kHasReduce ? piece - 1 : piece);
      const Codes wide = finish<Expand>(p_, pixels, block, sums, residual);
      if constexpr (kHasReduce) {
        mma_begin();
#pragma unroll
        for (int i = 0; i < Reduce::kBlocks; ++i) {
          reduced[i].template multiply<typename Reduce::Input>(
              wide, advance(weights, kReduceAt + i * kBlockBytes), true);
        }
        mma_commit();
      }
      if constexpr (C::kSlots > 0) residuals_.refill(p_);
    }
    if constexpr (kHasReduce) {
      mma_wait<0>();
      weights_.release(p_, C::kPieces - 1);
#pragma unroll
      for (int block = 0; block < Reduce::kBlocks; ++block) finish<Reduce>(p_, pixels, block, reduced[block]);
    }
  }

  const ChainParams& p_;
  const int team_;
  Weights<C> weights_;
  Patch<C> patch_;
  Residuals<C> residuals_;
};

}  // namespace octavo::cuda::bottleneck
