// Which queries a block takes, and which keys they see.
//
// In all the kernels a warp holds 16 rows of scores or results as the tensor cores lay them out: element i of
// a lane is in row lane / 4 + 8 (i / 2 % 2) and column 8 (i / 4) + 2 (lane % 4) + i % 2.
#pragma once

#include "backends/cuda/attention/kernels/params.h"
#include "backends/cuda/primitives.cuh"

namespace octavo::cuda::attention {

constexpr float kLowest = -3.40282347e38f;

OCTAVO_INLINE float minus_infinity() { return __int_as_float(0xff800000); }

constexpr int padded(int count, int multiple = 16) { return (count + multiple - 1) / multiple * multiple; }

OCTAVO_INLINE int lane_row() { return threadIdx.x % 32 / 4; }
OCTAVO_INLINE int lane_column() { return threadIdx.x % 4 * 2; }
constexpr int column_of(int element) { return element / 4 * 8 + element % 2; }

struct Item {
  int sequence, head, group, first_query;
};

// The tiles of a head are neighbours, and share its keys in L2. Causal tiles differ in length, so there the
// longest come first instead.
template <class Config>
OCTAVO_INLINE Item item_at(const Params& p, u32 index, int tile_queries) {
  u32 tile, head;
  if constexpr (Config::kCausal) {
    head = split_off(index, p.all_heads), tile = p.tiles.value - 1 - index;
  } else {
    tile = split_off(index, p.tiles), head = index;
  }
  u32 sequence = p.reverse ? p.all_heads.value - 1 - head : head;
  head = split_off(sequence, p.heads);
  return {int(sequence), int(head), int(divide(head, p.heads_per_group)), int(tile) * tile_queries};
}

template <class Config>
using ItemParams = typename Types<const Params&, const Params>::template At<Config::kPacked>;

// Of packed tokens: the arguments as if the item's sequence were all there is. Its number becomes that of its
// first token, and an item past its end has no keys. The starts may be read before the previous kernel ends.
template <class Config>
OCTAVO_INLINE ItemParams<Config> narrow_to_sequence(const Params& p, Item& item, int tile_queries) {
  if constexpr (Config::kPacked) {
    const int start = p.starts[item.sequence], length = p.starts[item.sequence + 1] - start;
    // A block that takes every other item would otherwise get all the first tiles, or all the empty ones.
    u32 tile = item.first_query / tile_queries + item.sequence;
    if (!Config::kCausal) item.first_query = split_off(tile, p.tiles) * tile_queries;
    Params own = p;
    own.mask.data += item.sequence * p.mask.sequence, own.mask.sequence = 0;
    own.queries = length, own.keys = item.first_query < length ? length : 0;
    own.padding = p.queries - length;
    item.sequence = start;
    return own;
  } else {
    return p;
  }
}

// Brings the arguments into the constant cache while the previous kernel runs. The compiler loads each where
// it is used, and those misses would lengthen a short kernel. The harmless nap keeps the loads alive.
OCTAVO_INLINE void prefetch_params(const Params& p) {
  u32 mixed = 0;
#pragma unroll
  for (int i = 0; i < sizeof(Params) / 4; i += 16) mixed ^= reinterpret_cast<const u32*>(&p)[i];
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 0x9e3779b9; @p nanosleep.u32 0; }" ::"r"(mixed));
}

OCTAVO_INLINE char* row_of(const Rows& rows, int sequence, int head, int row) {
  return rows.data + sequence * rows.sequence + head * rows.head + row * rows.row;
}

// How many keys this query sees, or the last query if there is no such one.
template <class Config>
OCTAVO_INLINE int keys_seen(const Params& p, int query) {
  return Config::kCausal ? max(0, min(min(query, p.queries - 1) + p.reach, p.keys)) : p.keys;
}

template <class Config>
OCTAVO_INLINE const float* mask_at(const Params& p, const char* row, int key) {
  return reinterpret_cast<const float*>(row + key * (Config::kDenseMask ? s64(sizeof(float)) : p.mask_key));
}

// A warp's part of the mask, straight from global memory. It is 0 past the last key.
template <class Config, int kCount>
OCTAVO_INLINE void load_mask(const Params& p, const Item& item, int first_query, int first_key,
                             float (&mask)[kCount]) {
  constexpr int kRows = Config::kMask == kGeneralMask ? 2 : Config::kMask == kKeyMask ? 1 : 0;
  const int key = first_key + lane_column(), left = p.keys - key;
#pragma unroll
  for (float& value : mask) value = 0;
#pragma unroll
  for (int half = 0; half < kRows; ++half) {
    const int query = kRows == 1 ? 0 : min(first_query + lane_row() + 8 * half, p.queries - 1);
    const char* const row = reinterpret_cast<const char*>(
        mask_at<Config>(p, row_of(p.mask, item.sequence, item.head, query), key));
    if (Config::kDenseMask && p.mask_pairs) {
#pragma unroll
      for (int i = 2 * half; i < kCount; i += 4) {
        if (column_of(i) >= left) continue;
        const float2 pair = *reinterpret_cast<const float2*>(mask_at<Config>(p, row, column_of(i)));
        mask[i] = pair.x, mask[i + 1] = pair.y;
      }
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        if (i / 2 % 2 == half && column_of(i) < left) mask[i] = *mask_at<Config>(p, row, column_of(i));
    }
  }
  if constexpr (kRows == 1) {
#pragma unroll
    for (int i = 0; i < kCount; i += 4) mask[i + 2] = mask[i], mask[i + 3] = mask[i + 1];
  }
}

// Sets to -infinity the scores of keys that are past the end, or in a query's future.
template <class Config, int kCount>
OCTAVO_INLINE void hide_unseen(const Params& p, int first_query, int first_key, float (&scores)[kCount]) {
  if (first_key + 2 * kCount <= keys_seen<Config>(p, first_query)) return;
  const int key = first_key + lane_column(), query = first_query + lane_row();
  const int left[] = {keys_seen<Config>(p, query) - key, keys_seen<Config>(p, query + 8) - key};
#pragma unroll
  for (int i = 0; i < kCount; ++i) scores[i] = column_of(i) < left[i / 2 % 2] ? scores[i] : minus_infinity();
}

}  // namespace octavo::cuda::attention
