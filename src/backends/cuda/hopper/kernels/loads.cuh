// What a layer's steps read besides the product: images, such as a residual, and vectors over the channels.
//
// Each thread fetches just the elements of an image that it will store. So no warp waits for another, a tile
// may have any shape, and an output may lie on an input: one thread reads and then writes each byte.
// `Locate` maps a tile and one of the thread's rows to a Position, which is not valid past the last tile.
#pragma once

#include "backends/cuda/hopper/kernels/tile.cuh"

namespace octavo::cuda::hopper {

constexpr int count_bits(u32 bits) { return bits == 0 ? 0 : bits % 2 + count_bits(bits / 2); }

template <class C, int kLoad>
using LoadType = typename C::Steps::Loads::template At<kLoad>;

// One span of each load that is an image.
template <class C>
using SpanWords = u32[C::Steps::Loads::kCount + 1][Sums<C>::kRows][4];

template <class C, class Body>
OCTAVO_INLINE void for_each_image(Body body) {
  unroll<C::Steps::Loads::kCount>([&]<int kLoad>(Index<kLoad> load) {
    if constexpr (C::kImageLoads >> kLoad & 1) body(load);
  });
}

// Images that are fetched ahead into *slots* of shared memory, which belong to one thread each.
template <class C, class Locate>
class ImagesInSlots {
 public:
  OCTAVO_INLINE ImagesInSlots(const ProductParams& p, int warp, int first_tile, Locate locate)
      : p_(p), locate_(locate), slots_(shared_memory + p.slots_at + warp * C::kSlotSets * kSetBytes) {
    if (C::kSlotSets == 2) fetch(first_tile, 0);
  }

  // Where a tile's MMAs are too few to hide a fetch, it runs a whole tile ahead.
  OCTAVO_INLINE void before_products(int tile, int next_tile) {
    C::kSlotSets == 2 ? fetch(next_tile, set_ ^ 1) : fetch(tile, 0);
  }

  template <int kColumn, int kOwn>
  OCTAVO_INLINE void take_span(SpanWords<C>& words) const {
    if (kColumn == 0 && C::kImageLoads != 0) wait_for_fetches<C::kSlotSets - 1>();
    for_each_image<C>([&]<int kLoad>(Index<kLoad>) {
      using Words = Vector<LoadType<C, kLoad>, kOwn>;
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const Words own =
            *reinterpret_cast<const Words*>(slots_ + set_ * kSetBytes + slot<kLoad, kOwn>(r, kColumn));
#pragma unroll
        for (int i = 0; i < Words::kWords; ++i) words[kLoad][r][i] = own.words[i];
      }
    });
  }

  template <int kColumn, int kOwn>
  OCTAVO_INLINE void after_span(int /*tile*/) {
    if (kColumn + 4 * kOwn == C::kTileN) set_ ^= C::kSlotSets - 1;
  }

 private:
  static constexpr int kRows = Sums<C>::kRows, kSetBytes = 8 * kRows * C::kTileN * C::kImageBytes;

  // In a warp's set of slots, where those of this load begin.
  template <int kLoad>
  static constexpr int slots_before() {
    if constexpr (kLoad == 0) {
      return 0;
    } else {
      constexpr int kSize = C::kImageLoads >> (kLoad - 1) & 1 ? sizeof(LoadType<C, kLoad - 1>) : 0;
      return slots_before<kLoad - 1>() + 8 * kRows * C::kTileN * kSize;
    }
  }

  // From the start of a set.
  template <int kLoad, int kOwn>
  static OCTAVO_INLINE int slot(int row, int column) {
    return slots_before<kLoad>() +
           (8 * (row * C::kTileN + column) + threadIdx.x % 32 * kOwn) * int(sizeof(LoadType<C, kLoad>));
  }

  OCTAVO_INLINE void fetch(int tile, int set) const {
    if (C::kImageLoads == 0) return;
    // The shuffle hides that the lanes agree. ptxas 13.0 makes an illegal instruction of a cp.async with a
    // cache hint if it can keep part of the address in a uniform register.
    const u32 slots =
        __shfl_sync(~0u, shared_address(slots_) + set * kSetBytes + threadIdx.x % 32, threadIdx.x % 32) -
        threadIdx.x % 32;
    for_each_image<C>([&]<int kLoad>(Index<kLoad>) {
      using T = LoadType<C, kLoad>;
      const u64 policy = l2_policy(p_.loads[kLoad].last_use);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const Position row = locate_(tile, r);
        for_each_span<C>([&]<int kColumn, int kOwn>() {
          const Target from = target_of<C>(p_, row, kColumn, kOwn);
          fetch_if<kOwn * sizeof(T), kSpanOffset<C, T, kColumn>>(
              from.valid, slots + slot<kLoad, kOwn>(r, kColumn), from.template in<T>(p_.loads[kLoad]),
              policy);
        });
      }
    });
    commit_fetches();
  }

  const ProductParams& p_;
  Locate locate_;
  char* const slots_;
  int set_ = 0;
};

// Images that go straight to registers, which leaves shared memory to the weights and the pipeline. The
// first C::kEarlyColumns wait there during the MMAs. The rest wait in L2 until finished sums make room.
template <class C, class Locate>
class ImagesInRegisters {
 public:
  OCTAVO_INLINE ImagesInRegisters(const ProductParams& p, int /*warp*/, int /*first_tile*/, Locate locate)
      : p_(p), locate_(locate) {}

  OCTAVO_INLINE void before_products(int tile, int /*next_tile*/) {
    load<0, C::kEarlyColumns>(tile);
    for_each_image<C>([&]<int kLoad>(Index<kLoad>) {
      using T = LoadType<C, kLoad>;
#pragma unroll
      for (int first = C::kEarlyColumns; first < C::kTileN; first += 4 * C::kSpan) {
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const int column = first + quarter() * C::kSpan;
          const Target from = target_of<C>(p_, locate_(tile, r), column, 0);
          prefetch_if(from.valid && column < C::kTileN,
                      from.template in<T>(p_.loads[kLoad]) + (C::kPhased ? 0 : column * sizeof(T)));
        }
      }
    });
  }

  template <int kColumn, int kOwn>
  OCTAVO_INLINE void take_span(SpanWords<C>& words) const {
    for_each_image<C>([&]<int kLoad>(Index<kLoad>) {
#pragma unroll
      for (int i = 0; i < 4 * kRows; ++i)
        words[kLoad][i / 4][i % 4] = spans_[kColumn / 16][kLoad][i / 4][i % 4];
    });
  }

  template <int kColumn, int kOwn>
  OCTAVO_INLINE void after_span(int tile) {
    constexpr int kPace = C::kImageBytes <= 2 ? 2 : 1;
    load<C::kEarlyColumns + kPace * kColumn, C::kEarlyColumns + kPace*(kColumn + 4 * kOwn)>(tile);
  }

 private:
  static constexpr int kRows = Sums<C>::kRows;

  // The spans that begin within these columns.
  template <int kFrom, int kTo>
  OCTAVO_INLINE void load(int tile) {
    for_each_image<C>([&]<int kLoad>(Index<kLoad>) {
      using T = LoadType<C, kLoad>;
      const u64 policy = l2_policy(p_.loads[kLoad].last_use);
      for_each_span<C>([&]<int kColumn, int kOwn>() {
#pragma unroll
        for (int r = 0; kColumn >= kFrom && kColumn < kTo && r < kRows; ++r) {
          const Target from = target_of<C>(p_, locate_(tile, r), kColumn, kOwn);
          load_if<kOwn * sizeof(T), kSpanOffset<C, T, kColumn>>(
              from.valid, from.template in<T>(p_.loads[kLoad]), policy, spans_[kColumn / 16][kLoad][r]);
        }
      });
    });
  }

  const ProductParams& p_;
  Locate locate_;
  SpanWords<C> spans_[C::kTileN / 16] = {};
};

// The block's channels of each vector or scalar, as floats in shared memory, in the order of ColumnGroup.
template <class C>
struct ChannelVectors {
  // For all the threads that multiply, whose warps are numbered from 0.
  static OCTAVO_INLINE void stage(const ProductParams& p, int warp, float factor) {
    constexpr int kThreads = 128 * C::kTeams * C::kTeamSize;
    if constexpr (count_bits(C::kImageLoads) < C::Steps::Loads::kCount) {
#pragma unroll 1
      for (int i = 32 * warp + threadIdx.x % 32; i < kColumns; i += kThreads) {
        const int span = span_at(i, kColumns, C::kSpan), within = i & (span - 1);
        u32 filter = blockIdx.x * kColumns + i - within + i % 16 / 4 * (span / 4) + within / 16 * 4 + i % 4;
        const int channel = min(int(C::kPhased ? split_off(filter, p.phase_filters) : filter), p.filters - 1);
        unroll<C::Steps::Loads::kCount>([&]<int kLoad>(Index<kLoad>) {
          if constexpr ((C::kImageLoads >> kLoad & 1) == 0) {
            const char* from = p.loads[kLoad].data + s64(channel) * p.loads[kLoad].pitch;
            values<kLoad>()[i] =
                factor * element(*reinterpret_cast<const Vector<LoadType<C, kLoad>, 1>*>(from), 0);
          }
        });
      }
      sync_threads(kMaxTeams + 1, kThreads);
    }
  }

  // This thread's channels in the group of 16 columns that starts at `column`.
  template <int kLoad>
  static OCTAVO_INLINE Vector<float, 4> four(int column) {
    return *reinterpret_cast<const Vector<float, 4>*>(values<kLoad>() + warp_column<C>() + column +
                                                      4 * quarter());
  }

 private:
  static constexpr int kColumns = block_columns<C>();

  template <int kLoad>
  static OCTAVO_INLINE float* values() {
    constexpr int kBefore = kLoad - count_bits(C::kImageLoads & ((1 << kLoad) - 1));
    return reinterpret_cast<float*>(shared_memory + vectors_at(kColumns)) + kBefore * kColumns;
  }
};

}  // namespace octavo::cuda::hopper
