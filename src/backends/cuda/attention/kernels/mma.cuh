// Attention with mma.sync, for every chip.
//
// A block takes one item. Its warps divide the queries, and may also split each chunk of keys and merge their
// results at the end. That spreads a small problem, whose time is that of one warp's chain of work, over many
// more warps than wgmma's 64 rows allow.
#pragma once

#include "backends/cuda/attention/kernels/store.cuh"
#include "backends/cuda/attention/kernels/stream.cuh"
#include "backends/cuda/direct/mma.cuh"

namespace octavo::cuda::attention {

OCTAVO_INLINE void load_transposed_matrices(u32 (&words)[4], const void* line) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(hopper::shared_address(line))
               : "memory");
}

template <class Config, class Source>
class Mma {
 public:
  template <class Arguments>
  static OCTAVO_INLINE void run(const Arguments& p) {
    let_next_kernel_start();
    prefetch_params(p);
    Source source(p);
    Mma block(source.p, source.item);
    wait_for_previous_kernel();
    if (source.chunks > 0) block.attend(source);
    if constexpr (kSplits > 1) {
      block.merge_and_store();
    } else {
#pragma unroll
      for (int t = 0; t < kTiles; ++t)
        store<Config>(source.p, block.item_, block.first_query_ + 16 * t, 0, block.softmax_[t].output,
                      block.softmax_[t].normalizers(p));
    }
  }

 private:
  // A warp has kTiles times 16 queries, and kKeys of each chunk.
  static constexpr int kTiles = Config::kTiles, kSplits = Config::kSplits, kKeys = Config::kKeys;
  static constexpr int kDepth = padded(Config::kDepth), kWidth = padded(Config::kWidth);
  static_assert(kSplits == 1 || (kTiles == 1 && !Config::kRounded));
  using Keys = typename Source::Keys;
  using Values = typename Source::Values;

  OCTAVO_INLINE Mma(const Params& p, const Item& item)
      : p_(p),
        item_(item),
        warp_(hopper::warp_index()),
        first_query_(item.first_query + warp_ / kSplits * 16 * kTiles) {}

  OCTAVO_INLINE void attend(Source& source) {
    source.start();
    const int own_keys =
        first_query_ < p_.queries ? keys_seen<Config>(p_, first_query_ + 16 * kTiles - 1) : 0;
    const int first_row = warp_ % kSplits * kKeys;
    u32 q[kTiles][kDepth / 4];
#pragma unroll 1
    for (int step = 0; step < source.steps(); ++step) {
      const int pass = source.pass_of(step), key = source.key_of(step) + first_row;
      float mask[kTiles][kKeys / 2];
      u32 weights[kTiles][kKeys / 4];
#pragma unroll
      for (int t = 0; t < kTiles; ++t) {
        load_mask<Config>(p_, item_, first_query_ + 16 * t, key, mask[t]);
        if (Config::kRounded && step == source.chunks) softmax_[t].begin_rounding(p_);
      }
      const Keys& keys = source.keys(step);
      if (step == 0) {
#pragma unroll
        for (int i = 0; i < kTiles * kDepth / 16; ++i)
          load_matrices(four_at(q[i % kTiles] + i / kTiles * 4),
                        Source::shared().queries.line_of(first_query_ - item_.first_query + i % kTiles * 16,
                                                         i / kTiles * 16));
      }
      if (key < own_keys) weigh(q, keys, first_row, key, pass, mask, weights);
      const Values& values = source.values(step);
      if (key < own_keys && reads_values<Config>(pass)) accumulate(weights, values, first_row);
      source.release(step);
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
        load_matrices(b, keys.template line_of<true>(first_row + row, d));
#pragma unroll
        for (int t = 0; t < kTiles; ++t) {
          mma<f16, f16>(four_at(scores[t] + row / 2), four_at(q[t] + d / 4), b[0], b[1]);
          mma<f16, f16>(four_at(scores[t] + row / 2 + 4), four_at(q[t] + d / 4), b[2], b[3]);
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
        load_transposed_matrices(b, values.line_of(first_row + row, column));
#pragma unroll
        for (int t = 0; t < kTiles; ++t) {
          mma<f16, f16>(four_at(softmax_[t].output + column / 2), four_at(weights[t] + row / 4), b[0], b[1]);
          mma<f16, f16>(four_at(softmax_[t].output + column / 2 + 4), four_at(weights[t] + row / 4), b[2],
                        b[3]);
        }
      }
    }
  }

  // Each warp publishes its state, and then takes 16 columns at a time from all that share its queries.
  OCTAVO_INLINE void merge_and_store() {
    using Published = float4[kWidth / 8 + 1][32];
    Published* const states =
        reinterpret_cast<Published*>(&Source::shared().queries) + warp_ / kSplits * kSplits;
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
  const int first_query_;
  Softmax<Config, kWidth> softmax_[kTiles];
};

}  // namespace octavo::cuda::attention
