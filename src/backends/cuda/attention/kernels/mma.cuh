// Attention with mma.sync and cp.async, for sm_80 and later.
//
// A block takes one item, and streams its keys and values through a ring. Its warps divide the queries, and
// may also split each chunk of keys and merge their results at the end. That spreads a small problem, whose
// time is that of one warp's chain of work, over many more warps than wgmma's 64 rows allow.
#pragma once

#include "backends/cuda/attention/kernels/softmax.cuh"
#include "backends/cuda/attention/kernels/store.cuh"

namespace octavo::cuda::attention {

extern __shared__ __align__(128) char mma_memory[];

OCTAVO_INLINE void mma_16x8(float* sums, const u32* a, u32 low, u32 high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(low), "r"(high));
}

// Rows of a head in shared memory. A pitch of an odd number of 16 bytes keeps ldmatrix free of conflicts.
template <int kElements>
struct PaddedRows {
  static constexpr int kPieces = padded(kElements) / 8, kPitch = 16 * (kPieces + 1);
  u32 address;

  // Starts copying kRows rows, and writes zeros past the end of each, and in place of rows from `rows` on.
  template <int kRows, int kThreads>
  OCTAVO_INLINE void fetch(const char* from, s64 pitch, int rows, u64 policy) const {
    constexpr int kAtOnce = kThreads / kPieces;
    const int piece = threadIdx.x % kPieces, first = threadIdx.x / kPieces;
    const int bytes = 2 * kElements == 16 * kPieces ? 16 : max(0, min(2 * kElements - 16 * piece, 16));
    if (kThreads % kPieces != 0 && first >= kAtOnce) return;
    from += first * pitch + 16 * piece;
#pragma unroll
    for (int row = 0; row < kRows; row += kAtOnce, from += kAtOnce * pitch) {
      if (row + kAtOnce > kRows && row + first >= kRows) break;
      asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(
                       address + (first + row) * kPitch + 16 * piece),
                   "l"(from), "r"(row < rows - first ? bytes : 0), "l"(policy)
                   : "memory");
    }
  }

  // 16 rows by 16 elements, as four matrices of 8 by 8: the upper and lower left, then the right.
  template <bool kTransposed = false>
  OCTAVO_INLINE void load(int row, int element, u32* words) const {
    const u32 lane = threadIdx.x % 32,
              from = address + (row + lane % 16) * kPitch + 2 * element + lane / 16 * 16;
    if constexpr (kTransposed) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                   : "r"(from)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                   : "r"(from)
                   : "memory");
    }
  }
};

template <class Config>
class Mma {
 public:
  static OCTAVO_INLINE void run(const Params& p) {
    let_next_kernel_start();
    Mma block(p);
    wait_for_previous_kernel();
    block.attend();
    if constexpr (kSplits > 1) {
      block.merge_and_store();
    } else {
#pragma unroll
      for (int t = 0; t < kTiles; ++t)
        store<Config>(p, block.item_, block.first_query_ + 16 * t, 0, block.softmax_[t].output,
                      block.softmax_[t].normalizers(p));
    }
  }

 private:
  // A warp has kTiles times 16 queries, and kKeys of each chunk.
  static constexpr int kTiles = Config::kTiles, kSplits = Config::kSplits, kKeys = Config::kKeys;
  static constexpr int kStages = kMmaStages, kThreads = 32 * Config::kWarps * kSplits,
                       kChunk = kSplits * kKeys;
  static constexpr int kQueries = 16 * kTiles * Config::kWarps;
  static constexpr int kDepth = padded(Config::kDepth), kWidth = padded(Config::kWidth);
  static_assert(kSplits == 1 || (kTiles == 1 && !Config::kRounded));
  using Keys = PaddedRows<Config::kDepth>;
  using Values = PaddedRows<Config::kWidth>;

  OCTAVO_INLINE explicit Mma(const Params& p)
      : p_(p),
        item_(item_at<Config>(p, blockIdx.x, kQueries)),
        warp_(__shfl_sync(~0u, threadIdx.x / 32, 0)),
        first_query_(item_.first_query + warp_ / kSplits * 16 * kTiles),
        keys_(keys_seen<Config>(p, item_.first_query + kQueries - 1)),
        chunks_((keys_ + kChunk - 1) / kChunk) {
    u64 first, normal;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
    policy_ = p.evict ? first : normal;
  }

  // The queries come first, then the stages. The host leaves out a stage that no step will use.
  static OCTAVO_INLINE Keys queries() { return {u32(__cvta_generic_to_shared(mma_memory))}; }
  static OCTAVO_INLINE Keys keys_of(u32 step) {
    return {queries().address + kQueries * Keys::kPitch +
            step % kStages * kChunk * (Keys::kPitch + Values::kPitch)};
  }
  static OCTAVO_INLINE Values values_of(u32 step) { return {keys_of(step).address + kChunk * Keys::kPitch}; }

  OCTAVO_INLINE int pass_of(int step) const { return Config::kRounded && step >= chunks_; }
  OCTAVO_INLINE int key_of(int step) const { return (step - pass_of(step) * chunks_) * kChunk; }

  template <class Tile>
  OCTAVO_INLINE void fetch(const Tile& tile, const Rows& rows, int step, bool wanted = true) const {
    const int key = key_of(step);
    if (wanted && key < keys_)
      tile.template fetch<kChunk, kThreads>(row_of(rows, item_.sequence, item_.group, key), rows.row,
                                            keys_ - key, policy_);
    asm volatile("cp.async.commit_group;" ::: "memory");
  }
  OCTAVO_INLINE void fetch_keys(int step) const { fetch(keys_of(step), p_.k, step); }
  OCTAVO_INLINE void fetch_values(int step) const {
    fetch(values_of(step), p_.v, step, reads_values<Config>(pass_of(step)));
  }

  // Keys and values arrive in turn. Once all warps have the one, they are done with the other's last tile.
  static OCTAVO_INLINE void wait_for_next_tile() {
    asm volatile("cp.async.wait_group %0;" ::"n"(2 * kStages - 2) : "memory");
    __syncthreads();
  }

  OCTAVO_INLINE void attend() {
    if (keys_ == 0) return;
    queries().template fetch<kQueries, kThreads>(row_of(p_.q, item_.sequence, item_.head, item_.first_query),
                                                 p_.q.row, p_.queries - item_.first_query, policy_);
    static_assert(kStages == 2);
    fetch_keys(0), fetch_values(0), fetch_keys(1);
    const int own_keys =
        first_query_ < p_.queries ? keys_seen<Config>(p_, first_query_ + 16 * kTiles - 1) : 0;
    const int first_row = warp_ % kSplits * kKeys;
    u32 q[kTiles][kDepth / 4];
#pragma unroll 1
    for (int step = 0; step < kPasses<Config> * chunks_; ++step) {
      const int pass = pass_of(step), key = key_of(step) + first_row;
      float mask[kTiles][kKeys / 2];
      u32 weights[kTiles][kKeys / 4];
#pragma unroll
      for (int t = 0; t < kTiles; ++t) {
        load_mask<Config>(p_, item_, first_query_ + 16 * t, key, mask[t]);
        if (Config::kRounded && step == chunks_) softmax_[t].begin_rounding(p_);
      }
      wait_for_next_tile();
      fetch_values(step + kStages - 1);
      if (step == 0) {
#pragma unroll
        for (int i = 0; i < kTiles * kDepth / 16; ++i)
          queries().load(first_query_ - item_.first_query + i % kTiles * 16, i / kTiles * 16,
                         q[i % kTiles] + i / kTiles * 4);
      }
      if (key < own_keys) weigh(q, keys_of(step), first_row, key, pass, mask, weights);
      wait_for_next_tile();
      fetch_keys(step + kStages);
      if (key < own_keys && reads_values<Config>(pass)) accumulate(weights, values_of(step), first_row);
    }
  }

  OCTAVO_INLINE void weigh(const u32 (&q)[kTiles][kDepth / 4], const Keys& keys, int first_row, int key,
                           int pass, const float (&mask)[kTiles][kKeys / 2],
                           u32 (&weights)[kTiles][kKeys / 4]) {
    float scores[kTiles][kKeys / 2] = {};
#pragma unroll
    for (int d = 0; d < kDepth; d += 16) {
#pragma unroll
      for (int row = 0; row < kKeys; row += 16) {
        u32 b[4];
        keys.load(first_row + row, d, b);
#pragma unroll
        for (int t = 0; t < kTiles; ++t) {
          mma_16x8(scores[t] + row / 2, q[t] + d / 4, b[0], b[2]);
          mma_16x8(scores[t] + row / 2 + 4, q[t] + d / 4, b[1], b[3]);
        }
      }
    }
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      if constexpr (Config::kMask != kNoMask) add_mask(p_, mask[t], scores[t]);
      softmax_[t].weigh(p_, first_query_ + 16 * t, key, pass, Config::kMask != kNoMask, scores[t]);
      pack_weights(scores[t], weights[t]);
    }
  }

  OCTAVO_INLINE void accumulate(const u32 (&weights)[kTiles][kKeys / 4], const Values& values,
                                int first_row) {
#pragma unroll
    for (int row = 0; row < kKeys; row += 16) {
#pragma unroll
      for (int column = 0; column < kWidth; column += 16) {
        u32 b[4];
        values.template load<true>(first_row + row, column, b);
#pragma unroll
        for (int t = 0; t < kTiles; ++t) {
          mma_16x8(softmax_[t].output + column / 2, weights[t] + row / 4, b[0], b[1]);
          mma_16x8(softmax_[t].output + column / 2 + 4, weights[t] + row / 4, b[2], b[3]);
        }
      }
    }
  }

  // Each warp publishes its state, and then takes 16 columns at a time from all that share its queries.
  OCTAVO_INLINE void merge_and_store() {
    using Published = float4[kWidth / 8 + 1][32];
    Published* const states = reinterpret_cast<Published*>(mma_memory) + warp_ / kSplits * kSplits;
    const int lane = threadIdx.x % 32, split = warp_ % kSplits;
    const auto& own = softmax_[0];
    __syncthreads();
    states[split][kWidth / 8][lane] = {own.top[0], own.top[1], sum_over_row(own.total[0]),
                                       sum_over_row(own.total[1])};
#pragma unroll
    for (int i = 0; i < kWidth / 2; i += 4)
      states[split][i / 4][lane] = {own.output[i], own.output[i + 1], own.output[i + 2], own.output[i + 3]};
    __syncthreads();
    if (16 * split >= kWidth) return;

    float2 top{kLowest, kLowest}, sum{}, shares[kSplits];
    float4 rows[kSplits];
#pragma unroll
    for (int s = 0; s < kSplits; ++s) {
      rows[s] = states[s][kWidth / 8][lane];
      top = {fmaxf(top.x, rows[s].x), fmaxf(top.y, rows[s].y)};
    }
#pragma unroll
    for (int s = 0; s < kSplits; ++s) {
      shares[s] = {fast_exp2((rows[s].x - top.x) * kLog2E), fast_exp2((rows[s].y - top.y) * kLog2E)};
      sum = {fmaf(shares[s].x, rows[s].z, sum.x), fmaf(shares[s].y, rows[s].w, sum.y)};
    }
#pragma unroll
    for (int first = 0; first < kWidth; first += 16 * kSplits) {
      const int column = first + 16 * split;
      if (column >= kWidth) break;
      float y[8] = {};
#pragma unroll
      for (int i = 0; i < 2 * kSplits; ++i) {
        const float4 part = states[i / 2][column / 8 + i % 2][lane];
        const float2 share = shares[i / 2];
        float* const to = y + i % 2 * 4;
        to[0] = fmaf(part.x, share.x, to[0]), to[1] = fmaf(part.y, share.x, to[1]);
        to[2] = fmaf(part.z, share.y, to[2]), to[3] = fmaf(part.w, share.y, to[3]);
      }
      store<Config>(p_, item_, first_query_, column, y, {normalizer(p_, sum.x), normalizer(p_, sum.y)});
    }
  }

  const Params& p_;
  const Item item_;
  const u32 warp_;
  const int first_query_, keys_, chunks_;
  u64 policy_;
  Softmax<Config, kWidth> softmax_[kTiles];
};

}  // namespace octavo::cuda::attention
