// A sparse MMA leaves its sums transposed: a thread has two filters of many rows. So results, and images such
// as a residual, pass through shared memory, where threads transpose them and the copy engine moves them.
//
// A warpgroup's share of a tile is cut into *chunks* of C::kChunk rows, which take turns in a ring of
// *slots*. A *porter*, one thread of the first warpgroup, fills a slot with a chunk's images and says that it
// is ready. The warpgroup puts its results there and says that they are staged, and the porter stores them.
#pragma once

#include "backends/cuda/hopper/kernels/loads.cuh"
#include "backends/cuda/sparse/kernels/params.h"

namespace octavo::cuda::sparse {

using namespace hopper;

struct Barriers {
  Barrier full[kMaxStages], empty[kMaxStages], turn[4];
  Barrier ready[kMaxWarpgroups][kMaxSlots], staged[kMaxWarpgroups][kMaxSlots];
  volatile u32 requested;  // The bursts that the loader has asked for. It only sets the porters' pace.
};
static_assert(sizeof(Barriers) <= kBarrierBytes);

OCTAVO_INLINE Barriers& barriers() { return *reinterpret_cast<Barriers*>(shared_memory); }

struct TileRows {
  int first, own;
};

// The rows that count. If tokens are packed those are fewer than the host knows of; see plan/padding.h.
template <class C>
struct Work {
  const ProductParams& p;
  int counted_rows;

  OCTAVO_INLINE int rows() const { return C::kCounted ? counted_rows : p.rows; }
  OCTAVO_INLINE int tiles() const {
    constexpr int kUnit = Pairing(C::kPairing) == Pairing::kWeights ? 2 : 1;
    return C::kCounted ? (counted_rows + kUnit * C::kRows - 1) / (kUnit * C::kRows) * kUnit : p.tiles;
  }
  // The copy engine fills rows past the end far more slowly than it copies. So the last tile moves back by
  // whole chunks, and stores only those from `own` on.
  OCTAVO_INLINE TileRows rows_of(int tile) const {
    const int own = (p.reverse ? tiles() - 1 - tile : tile) * C::kRows;
    return {min(own, max((rows() + C::kChunk - 1) / C::kChunk * C::kChunk - C::kRows, 0)), own};
  }
};

OCTAVO_INLINE Position locate(const ProductParams& p, int row) {
  u32 image = row;
  const int x = split_off(image, p.x.positions), y = split_off(image, p.y.positions);
  return {row, int(image), y, x, row < p.rows};
}

template <class C>
OCTAVO_INLINE int first_filter(int warpgroup) {
  return (blockIdx.x * C::kWarpgroups + warpgroup) * C::kMmas * 64;
}

template <class C>
OCTAVO_INLINE u32 slot_address(const Params& p, int warpgroup, int slot) {
  return shared_address(shared_memory) + p.product.slots_at + (warpgroup * p.slots + slot) * C::kSlotBytes;
}

// One image's part of a slot. A *quad* is a thread's four elements among 8 rows: both of its filters in row 2
// q, and then in row 2 q + 1. Threads move the four quads of 32 rows at once.
template <class C, class T>
struct Panels {
  static constexpr int kSize = sizeof(T), kWidth = panel_width(C::kMmas, kSize);
  static constexpr int kCount = C::kMmas * 64 * kSize / kWidth, kPanelBytes = C::kChunk * kWidth;
  using Quads = Vector<T, 4>[4];

  static OCTAVO_INLINE void read(u32 base, int mma, int first_row, Quads& quads) {
    base += first_row * kWidth;
    if constexpr (kSize == 1) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(quads[0].words[0]), "=r"(quads[1].words[0]), "=r"(quads[2].words[0]),
                     "=r"(quads[3].words[0])
                   : "r"(base + offset(mma, threadIdx.x % 32, 0)));
    } else {
      for_each_pair(base, mma, [&](u32 at, int quad, int row) {
        u32* words = quads[quad].words + row * kSize / 2;
        if constexpr (kSize == 2) {
          asm volatile("ld.shared.u32 %0, [%1];" : "=r"(words[0]) : "r"(at));
        } else {
          asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(words[0]), "=r"(words[1]) : "r"(at));
        }
      });
    }
  }

  template <class Stored>
  static OCTAVO_INLINE void write(u32 base, int mma, int first_row, const Stored (&quads)[4]) {
    base += first_row * kWidth;
    if constexpr (kSize == 1) {
      asm volatile(
          "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%4], {%0, %1, %2, %3};" ::"r"(quads[0].words[0]),
          "r"(quads[1].words[0]), "r"(quads[2].words[0]), "r"(quads[3].words[0]),
          "r"(base + offset(mma, threadIdx.x % 32, 0)));
    } else {
      for_each_pair(base, mma, [&](u32 at, int quad, int row) {
        const u32* words = quads[quad].words + row * kSize / 2;
        if constexpr (kSize == 2) {
          asm volatile("st.shared.u32 [%1], %0;" ::"r"(words[0]), "r"(at));
        } else {
          asm volatile("st.shared.v2.u32 [%2], {%0, %1};" ::"r"(words[0]), "r"(words[1]), "r"(at));
        }
      });
    }
  }

  // Calls copy(address, byte of a pixel) for each panel.
  template <class Copy>
  static OCTAVO_INLINE void for_each(u32 base, int filter, Copy copy) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) copy(base + i * kPanelBytes, filter * kSize + i * kWidth);
  }

 private:
  // Of a filter among this warp's 16. The copy engine's swizzle also keeps the lanes in different banks.
  static OCTAVO_INLINE u32 offset(int mma, u32 row, u32 filter) {
    const u32 own = (threadIdx.x / 32 % 4 * 16 + filter) * kSize;
    const u32 panel = kSize == 1 ? 0 : mma * kSize / 2 + own / kWidth;
    const u32 byte = kSize == 1 ? mma * 64 + own : own % kWidth;
    return panel * kPanelBytes + row * kWidth + (byte ^ row * kWidth / 128 % (kWidth / 16) * 16);
  }

  template <class Body>
  static OCTAVO_INLINE void for_each_pair(u32 base, int mma, Body body) {
#pragma unroll
    for (int i = 0; i < 8; ++i)
      body(base + offset(mma, 2 * quarter() + i % 2, threadIdx.x % 32 / 4 * 2) + i / 2 * 8 * kWidth, i / 2,
           i % 2);
  }
};

OCTAVO_INLINE void store_rows(const TensorMap* to, u32 from, int byte, int row) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2, %3}], [%1];" ::"l"(to),
               "r"(from), "r"(byte), "r"(row)
               : "memory");
}

OCTAVO_INLINE void prefetch_rows(const TensorMap* from, int byte, int row) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(from), "r"(byte), "r"(row)
               : "memory");
}

// With streamed weights all blocks finish their large tiles together. If they then also fetched the next
// tiles' images at once, their short rings would run dry. So those fetches are spread over a tile's MMAs.
template <class C>
constexpr bool kPaced = C::kHeldBursts == 0 && C::kImageLoads != 0;

template <class C>
class Porter {
 public:
  OCTAVO_INLINE Porter(const Params& p, const Work<C>& work, int warpgroup)
      : p_(p), work_(work), warpgroup_(warpgroup) {}

  OCTAVO_INLINE void run() {
    wait_for_previous_kernel();
    if constexpr (kPaced<C>) {
      run_at_pace();
    } else {
#pragma unroll 1
      for (int slot = 0; slot < p_.slots; ++slot) fill();
#pragma unroll 1
      while (stored_.tile < work_.tiles()) store(), fill();
    }
  }

 private:
  using Stores = typename C::Steps::Stores;

  struct Chunk {
    int tile = blockIdx.y, offset = 0;
    Cursor at;

    OCTAVO_INLINE void next(int slots) {
      if ((offset += C::kChunk) == C::kRows) offset = 0, tile += gridDim.y;
      at.next(slots);
    }
  };

  // Negative if there is nothing to move.
  OCTAVO_INLINE int first_row(int tile, int offset) const {
    const TileRows rows = work_.rows_of(tile);
    const int first = rows.first + offset;
    const bool has_filters = first_filter<C>(warpgroup_) < p_.product.filters;
    return tile < work_.tiles() && first >= rows.own && first < work_.rows() && has_filters ? first : -1;
  }

  OCTAVO_INLINE void fill() {
    Barrier& ready = barriers().ready[warpgroup_][filled_.at.stage];
    const u32 slot = slot_address<C>(p_, warpgroup_, filled_.at.stage);
    const int row = C::kImageLoads == 0 ? -1 : first_row(filled_.tile, filled_.offset);
    filled_.next(p_.slots);
    if (row < 0) return ready.arrive();
    ready.arrive_expecting(C::kChunk * C::kMmas * 64 * C::kImageBytes);
    for_each_image<C>([&]<int kLoad>(Index<kLoad>) {
      constexpr int kAt = C::kLoadsAt[kLoad];
      const u64 policy = l2_policy(p_.product.loads[kLoad].last_use);
      Panels<C, LoadType<C, kLoad>>::for_each(slot + kAt, first_filter<C>(warpgroup_), [&](u32 to, int byte) {
        copy_rows({to, ready}, &p_.loads[kLoad], policy, byte, row);
      });
    });
  }

  // The chunks for which there is no slot yet wait in L2.
  OCTAVO_INLINE void run_at_pace() {
    constexpr int kChunks = C::kRows / C::kChunk, kHeadStart = 2;
    const u32 bursts = p_.product.bursts;
#pragma unroll 1
    for (u32 before = 0; stored_.tile < work_.tiles(); before += bursts) {
#pragma unroll 1
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const u32 due = before + bursts * (kHeadStart + chunk + 1) / (kHeadStart + kChunks);
        while (int(barriers().requested - due) < 0) __nanosleep(200);
        chunk < p_.slots ? fill() : prefetch(first_row(stored_.tile, chunk * C::kChunk));
      }
#pragma unroll 1
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        store();
        if (chunk + p_.slots < kChunks) fill();
      }
    }
  }

  OCTAVO_INLINE void prefetch(int row) const {
    if (row < 0) return;
    for_each_image<C>([&]<int kLoad>(Index<kLoad>) {
      Panels<C, LoadType<C, kLoad>>::for_each(
          0, first_filter<C>(warpgroup_), [&](u32, int byte) { prefetch_rows(&p_.loads[kLoad], byte, row); });
    });
  }

  // Returns once the slot has been read.
  OCTAVO_INLINE void store() {
    const u32 slot = slot_address<C>(p_, warpgroup_, stored_.at.stage);
    const int row = first_row(stored_.tile, stored_.offset);
    barriers().staged[warpgroup_][stored_.at.stage].wait(stored_.at.parity);
    stored_.next(p_.slots);
    if (row < 0) return;
    unroll<Stores::kCount>([&]<int kStore>(Index<kStore>) {
      constexpr int kAt = C::kStoresAt[kStore];
      Panels<C, typename Stores::template At<kStore>>::for_each(
          slot + kAt, first_filter<C>(warpgroup_),
          [&](u32 from, int byte) { store_rows(&p_.stores[kStore], from, byte, row); });
    });
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
  }

  const Params& p_;
  const Work<C>& work_;
  const int warpgroup_;
  Chunk filled_, stored_;
};

}  // namespace octavo::cuda::sparse
