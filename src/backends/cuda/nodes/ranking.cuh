// A block selects and sorts keys. A key holds a value's rank above its position, so no two are equal, the
// best is the least, and ties go by position. All threads of the block must call, and key_at(i) gives key i
// of `count`.
#pragma once

#include "backends/cuda/nodes/block_sum.cuh"
#include "backends/cuda/nodes/strided.cuh"

namespace octavo::cuda {

// In the order of ops/ranking.h. An integer has at most 32 bits.
template <class Stored>
OCTAVO_INLINE u64 key_of(Wide<Stored> x, u32 position, bool largest) {
  u32 rank;
  if constexpr (kIsReal<Stored>) {
    const u32 bits = x == 0 ? 0 : __float_as_uint(x);
    rank = x != x ? ~0u : bits >> 31 != 0 ? ~bits : bits | 1u << 31;
  } else {
    rank = kSame<Stored, u32> ? u32(x) : u32(x) ^ 1u << 31;
  }
  return u64(largest ? ~rank : rank) << 32 | position;
}

// Calls visit(load(i), i), with several loads in flight.
template <int kThreads, class Load, class Visit>
OCTAVO_INLINE void visit_loaded(Load load, u32 count, Visit visit) {
  constexpr int kInFlight = 8;
  for (u32 first = threadIdx.x; first < count; first += kInFlight * kThreads) {
    decltype(load(0)) loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) loaded[i] = load(min(first + i * kThreads, count - 1));
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      if (first + i * kThreads < count) visit(loaded[i], first + i * kThreads);
  }
}

// A number that exactly `wanted` keys are below. Each pass over the keys settles 11 more of its bits.
template <int kThreads, class KeyAt>
OCTAVO_INLINE u64 bound_of(KeyAt key_at, u32 count, u32 wanted) {
  constexpr int kBits = 11, kBinsEach = (1 << kBits) / kThreads;
  __shared__ u32 bins[1 << kBits], chosen_bin, chosen_before, chosen_size;
  if (wanted == 0) return 0;
  if (wanted == count) return ~0ull;
  u64 prefix = 0, settled = 0;
  for (int shift = 64 - kBits;; shift = max(shift - kBits, 0)) {
    u32* own = bins + threadIdx.x * kBinsEach;
    for (int i = 0; i < kBinsEach; ++i) own[i] = 0;
    __syncthreads();
    visit_loaded<kThreads>(key_at, count, [&](u64 key, u32) {
      if ((key & settled) == prefix) atomicAdd(&bins[key >> shift & ((1 << kBits) - 1)], 1);
    });
    __syncthreads();
    u32 sum = 0;
    for (int i = 0; i < kBinsEach; ++i) sum += own[i];
    u32 before = sum_over_block<kThreads>(sum).before;
    for (int i = 0; i < kBinsEach; before += own[i++])
      if (before < wanted && wanted <= before + own[i])
        chosen_bin = threadIdx.x * kBinsEach + i, chosen_before = before, chosen_size = own[i];
    __syncthreads();
    prefix |= u64(chosen_bin) << shift;
    settled = ~0ull << shift;
    wanted -= chosen_before;
    if (wanted == chosen_size || shift == 0) return prefix + (1ull << shift);
  }
}

// Writes the keys whose ranks are from `first` up to `end`, in any order.
template <int kThreads, class KeyAt>
OCTAVO_INLINE void collect_ranks(KeyAt key_at, u32 count, u32 first, u32 end, u64* collected) {
  __shared__ u32 written;
  u64 low = 0, high = 0;
  // A loop, so that the search is compiled once.
#pragma unroll 1
  for (int side = 0; side < 2; ++side) {
    low = high;
    high = bound_of<kThreads>(key_at, count, side == 0 ? first : end);
  }
  if (threadIdx.x == 0) written = 0;
  __syncthreads();
  visit_loaded<kThreads>(key_at, count, [&](u64 key, u32) {
    if (key >= low && key < high) collected[atomicAdd(&written, 1)] = key;
  });
  __syncthreads();
}

// A bitonic sort in shared memory, which must have room up to the next power of two.
template <int kThreads>
OCTAVO_INLINE void sort_keys(u64* keys, u32 count) {
  const u32 padded = count > 1 ? 1u << (32 - __clz(count - 1)) : 1;
  for (u32 i = count + threadIdx.x; i < padded; i += kThreads) keys[i] = ~0ull;
  __syncthreads();
  for (u32 run = 2; run <= padded; run *= 2) {
    for (u32 distance = run / 2; distance > 0; distance /= 2) {
      for (u32 pair = threadIdx.x; pair < padded / 2; pair += kThreads) {
        const u32 i = 2 * pair - (pair & (distance - 1));
        const u64 a = keys[i], b = keys[i + distance];
        if ((a > b) == ((i & run) == 0)) keys[i] = b, keys[i + distance] = a;
      }
      // Up to a distance of 32, a warp's pairs stay within its own runs of 64 keys.
      if (distance > 32 || (distance == 1 && run > 32)) {
        __syncthreads();
      } else {
        __syncwarp();
      }
    }
  }
  __syncthreads();
}

}  // namespace octavo::cuda
