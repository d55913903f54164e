// A warpgroup's attention, from queries in registers. The arithmetic is that of attention/kernels/wgmma.cuh
// with the same chunks of keys.
//
// Few warpgroups run beside this one, so it fills its own gaps. Its work is a list of *units*, one for each
// tile of 64 queries, pass and chunk, and the next unit's scores are multiplied during this one's softmax.
#pragma once

#include "backends/cuda/attention/kernels/softmax.cuh"
#include "backends/cuda/attention/kernels/store.cuh"
#include "backends/cuda/qkv/kernels/project.cuh"

namespace octavo::cuda::qkv {

template <int kCount>
OCTAVO_INLINE void pin(u32 (&pairs)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(pairs[i])::"memory");
}

template <int kCount>
OCTAVO_INLINE void pin(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) hopper::pin(sums[i]);
}

template <class C>
constexpr int kChunks = (C::kTokens + C::kChunk - 1) / C::kChunk;

// Finds the chunks to which a mask has to be added. A whole warp loads the mask, and looks at it much later.
template <class C>
class MaskProbe {
 public:
  OCTAVO_INLINE MaskProbe(const attention::Params& p, const attention::Item& item) {
    if constexpr (C::kMask != attention::kKeyMask) return;
    const char* const row = attention::row_of(p.mask, item.sequence, item.head, 0);
#pragma unroll
    for (int i = 0; i < kChunks<C> * kEach; ++i) {
      const int key = i / kEach * C::kChunk + min(i % kEach * 32 + int(threadIdx.x % 32), C::kChunk - 1);
      values_[i] = *attention::mask_at<C>(p, row, min(key, p.keys - 1));
    }
  }

  // A bit for each chunk.
  OCTAVO_INLINE u32 masked_chunks() {
    if constexpr (C::kMask != attention::kKeyMask) return C::kMask == attention::kNoMask ? 0 : ~0u;
    pin(values_);
    u32 bits = 0;
#pragma unroll
    for (int i = 0; i < kChunks<C> * kEach; ++i) bits |= u32(values_[i] != 0) << i / kEach;
    return __reduce_or_sync(~0u, bits);
  }

 private:
  static constexpr int kEach = (C::kChunk + 31) / 32;
  float values_[kChunks<C> * kEach];
};

template <class C>
class Attending {
 public:
  // item.first_query is the warp's.
  OCTAVO_INLINE Attending(const attention::Params& p, const attention::Item& item, u32 masked,
                          const Queries<C>& queries, const Lease<C>& lease)
      : p_(p), item_(item), masked_(masked), queries_(queries), lease_(lease) {}

  OCTAVO_INLINE void run() {
    lease_.await_other_blocks(kKeys);
    Scores<0> scores;
    score<0>(scores);
    continue_from<0>(scores);
    hopper::mma_wait<0>();
    lease_.release(kValues);
#pragma unroll
    for (int tile = kStoresLast ? 0 : C::kMmas - 1; tile < C::kMmas; ++tile) store(tile);
  }

 private:
  using Tile = typename Block<C>::Tile;
  static constexpr int kUnitsOfTile = attention::kPasses<C> * kChunks<C>, kUnits = C::kMmas * kUnitsOfTile;

  // Another team may be waiting for the memory, but results can wait only where registers are free.
  static constexpr bool kStoresLast = kUnitsOfTile == 1;

  static constexpr int first_key_of(int unit) { return unit % kChunks<C> * C::kChunk; }
  static constexpr int keys_of(int unit) {
    return first_key_of(unit) + C::kChunk < C::kTokens ? C::kChunk : C::kTokens - first_key_of(unit);
  }
  template <int kUnit>
  using Scores = float[keys_of(kUnit) / 2];

  OCTAVO_INLINE bool is_idle(int tile) const {
    return C::kRagged && item_.first_query + 64 * tile >= p_.queries;
  }

  template <int kUnit>
  OCTAVO_INLINE void score(Scores<kUnit>& scores) const {
    const u64 keys = hopper::advance(lease_.tile(kKeys).descriptor(), first_key_of(kUnit) * Tile::kRowBytes);
    hopper::mma_begin();
#pragma unroll
    for (int d = 0; d < C::kDepth; d += 16)
      C::score(scores, queries_[d / 16][kUnit / kUnitsOfTile], hopper::advance(keys, Tile::offset_of(d)),
               d > 0);
    hopper::mma_commit();
  }

  // MMAs finish in order, which is: this unit's scores, the previous unit's values, the next unit's scores.
  template <int kUnit>
  OCTAVO_INLINE void continue_from(Scores<kUnit>& scores) {
    constexpr bool kMore = kUnit + 1 < kUnits, kFollowsTile = kUnit > 0 && kUnit % kUnitsOfTile == 0;
    Scores<kUnit + 1> next;
    if constexpr (kMore) score<kUnit + 1>(next);
    hopper::mma_wait<kMore + kFollowsTile>();
    if constexpr (!kMore) lease_.release(kKeys);
    u32 weights[keys_of(kUnit) / 4];
    weigh<kUnit>(scores, weights);
    if (kUnit == 0) lease_.await_other_blocks(kValues);
    accumulate<kUnit>(weights);
    if constexpr (kFollowsTile && !kStoresLast) {
      hopper::mma_wait<1>();
      store(kUnit / kUnitsOfTile - 1);
    }
    if constexpr (kMore) continue_from<kUnit + 1>(next);
  }

  template <int kUnit, int kCount>
  OCTAVO_INLINE void weigh(float (&scores)[kCount], u32 (&weights)[kCount / 2]) {
    constexpr int kTile = kUnit / kUnitsOfTile, kPass = kUnit % kUnitsOfTile / kChunks<C>,
                  kKey = first_key_of(kUnit);
    auto& softmax = softmaxes_[kTile];
    pin(scores);
    if (kKey > 0) pin(softmax.output);
    if (is_idle(kTile)) {
#pragma unroll
      for (u32& pair : weights) pair = 0;
      return;
    }
    const int first_query = item_.first_query + 64 * kTile;
    const bool masked = masked_ >> kUnit % kChunks<C> & 1;
    if (masked) {
      float mask[kCount];
      attention::load_mask<C>(p_, item_, first_query, kKey, mask);
      attention::add_mask(p_, mask, scores);
    }
    if (kPass == 1 && kKey == 0) softmax.begin_rounding(p_);
    softmax.weigh(p_, first_query, kKey, kPass, masked, scores);
    attention::pack_weights(scores, weights);
  }

  // A pass that only sums commits an empty group, so that the counts in continue_from() hold.
  template <int kUnit, int kCount>
  OCTAVO_INLINE void accumulate(u32 (&weights)[kCount]) {
    if (attention::reads_values<C>(kUnit % kUnitsOfTile / kChunks<C>)) {
      auto& output = softmaxes_[kUnit / kUnitsOfTile].output;
      const u64 values = hopper::with_second_half(lease_.tile(kValues).descriptor(), Tile::kPanelBytes);
      pin(output);
      pin(weights);
      hopper::mma_begin();
#pragma unroll
      for (int i = 0; i < kCount; i += 4)
        C::accumulate(output, weights + i,
                      hopper::advance(values, (first_key_of(kUnit) + 4 * i) * Tile::kRowBytes));
    }
    hopper::mma_commit();
  }

  OCTAVO_INLINE void store(int tile) {
    auto& softmax = softmaxes_[tile];
    pin(softmax.output);
    if (!is_idle(tile))
      attention::store<C>(p_, item_, item_.first_query + 64 * tile, 0, softmax.output,
                          softmax.normalizers(p_));
  }

  const attention::Params& p_;
  const attention::Item& item_;
  const u32 masked_;
  const Queries<C>& queries_;
  const Lease<C>& lease_;
  attention::Softmax<C, C::kDepth> softmaxes_[C::kMmas];
};

}  // namespace octavo::cuda::qkv
