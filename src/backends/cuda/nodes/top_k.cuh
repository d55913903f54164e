// TopK, ArgMax and ArgMin.
#pragma once

#include "backends/cuda/nodes/params.h"
#include "backends/cuda/nodes/ranking.cuh"

namespace octavo::cuda {

template <class Config>
struct RankedRow {
  using T = typename Config::In0;
  const TopKParams& p;
  u32 row;
  s64 start = offset_of(p.input.starts, row);

  OCTAVO_INLINE Wide<T> value(u32 i) const {
    return load<T, Wide<T>>(p.input.starts, start + i * p.input.step);
  }
  OCTAVO_INLINE u64 key(u32 i) const { return key_of<T>(value(i), i, p.largest); }
  OCTAVO_INLINE void write(u32 rank, u32 position) const {
    store<typename Config::Out0>(p.values.starts, offset_of(p.values.starts, row) + rank * p.values.step,
                                 value(position));
    store<s64>(p.positions.starts, offset_of(p.positions.starts, row) + rank * p.positions.step, position);
  }
};

// A block either thins one segment of a row, or gives one stretch of its ranks.
template <class Config>
OCTAVO_INLINE void run_top_k(const TopKParams& p) {
  constexpr int kThreads = Config::kThreads;
  constexpr u32 kAtOnce = TopKParams::kSortedAtOnce;
  __shared__ u64 sorted[kAtOnce];
  let_next_kernel_start();
  const RankedRow<Config> row{p, blockIdx.x % p.rows};
  const u32 part = blockIdx.x / p.rows;
  u64* thinned = p.thinned + u64(row.row) * p.segments * p.k;
  wait_for_previous_kernel();
  const u32 first = p.thins ? 0 : part * kAtOnce, end = p.thins ? p.k : min(first + kAtOnce, p.k);
  if (p.thins || p.segments == 1) {
    const u32 segment = p.thins ? part : 0, from = u64(p.length) * segment / p.segments,
              to = u64(p.length) * (segment + 1) / p.segments;
    collect_ranks<kThreads>([&](u32 i) { return row.key(from + i); }, to - from, first, end,
                            p.thins ? thinned + part * p.k : sorted);
    if (p.thins) return;
  } else {
    collect_ranks<kThreads>([&](u32 i) { return thinned[i]; }, p.segments * p.k, first, end, sorted);
  }
  sort_keys<kThreads>(sorted, end - first);
  for (u32 i = threadIdx.x; i < end - first; i += kThreads) row.write(first + i, u32(sorted[i]));
}

// A warp scans its short row once for each of a few results.
template <class Config>
OCTAVO_INLINE void run_top_few(const TopKParams& p) {
  let_next_kernel_start();
  const u32 lane = threadIdx.x % 32, number = blockIdx.x * (Config::kThreads / 32) + threadIdx.x / 32;
  if (number >= p.rows) return;
  const RankedRow<Config> row{p, number};
  wait_for_previous_kernel();
  u64 low = 0;
  for (u32 rank = 0; rank < p.k; ++rank) {
    u64 best = ~0ull;
#pragma unroll 4
    for (u32 i = lane; i < p.length; i += 32) {
      const u64 key = row.key(i);
      if (key >= low && key < best) best = key;
    }
    for (int distance = 16; distance > 0; distance /= 2)
      best = min(best, __shfl_xor_sync(~0u, best, distance));
    if (lane == 0) row.write(rank, u32(best));
    low = best + 1;
  }
}

// As in the reference, a NaN wins only at the start of its row.
template <class Config>
OCTAVO_INLINE void run_arg_max(const ArgMaxParams& p) {
  using T = typename Config::In0;
  constexpr u32 kNowhere = ~0u;
  __shared__ Wide<T> values[Config::kThreads];
  __shared__ u32 positions[Config::kThreads];
  let_next_kernel_start();
  const u32 member = threadIdx.x & (p.team - 1),
            row = blockIdx.x * (Config::kThreads / p.team) + threadIdx.x / p.team;
  const s64 start = offset_of(p.input.starts, row);
  wait_for_previous_kernel();
  Wide<T> best = 0;
  u32 at = kNowhere;
  const auto offer = [&](Wide<T> x, u32 i) {
    const bool wins = x == best ? (i > at) == p.last : p.largest ? x > best : x < best;
    if (i != kNowhere && (x != x ? i == 0 : at == kNowhere || wins)) best = x, at = i;
  };
#pragma unroll 8
  for (u32 i = member; i < (row < p.rows ? p.length : 0); i += p.team)
    offer(load<T, Wide<T>>(p.input.starts, start + i * p.input.step), i);
  for (u32 distance = p.team / 2; distance > 0; distance /= 2) {
    if (member >= distance && member < 2 * distance) values[threadIdx.x] = best, positions[threadIdx.x] = at;
    __syncthreads();
    if (member < distance) offer(values[threadIdx.x + distance], positions[threadIdx.x + distance]);
  }
  if (member == 0 && row < p.rows) store<s64>(p.output, offset_of(p.output, row), at == kNowhere ? 0 : at);
}

}  // namespace octavo::cuda
