// Codes on their way between global memory and registers. A thread moves only the bytes that it holds, so no
// warp waits for another, and an output may lie on the residual.
#pragma once

#include "backends/cuda/bottleneck/kernels/blocks.cuh"

namespace octavo::cuda::bottleneck {

// This thread's two rows of a tile.
struct Pixels {
  u32 index[2];
  bool valid[2];

  OCTAVO_INLINE Pixels(const ChainParams& p, int tile) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      index[row] = tile + threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4 + 8 * row;
      valid[row] = index[row] < p.pixels;
    }
  }

  // The pixels that a link's strides take these from.
  template <class Link>
  OCTAVO_INLINE Pixels sources(const ChainParams& p) const {
    Pixels from = *this;
#pragma unroll
    for (int row = 0; row < 2 && Link::kStrideY * Link::kStrideX > 1; ++row) {
      u32 image = index[row];
      const u32 x = split_off(image, p.width), y = split_off(image, p.height);
      from.index[row] = (image * p.source_height + y * Link::kStrideY) * p.source_width + x * Link::kStrideX;
    }
    return from;
  }

  // Leaves valid only those that a link stores.
  template <class Link>
  OCTAVO_INLINE Pixels stored(const ChainParams& p) const {
    Pixels kept = *this;
#pragma unroll
    for (int row = 0; row < 2 && Link::kSampleY * Link::kSampleX > 1; ++row) {
      u32 image = index[row];
      const u32 x = split_off(image, p.width), y = split_off(image, p.height);
      kept.valid[row] = valid[row] && x % Link::kSampleX == 0 && y % Link::kSampleY == 0;
    }
    return kept;
  }

  OCTAVO_INLINE char* in(const Rows& rows, int row, int unit) const {
    return rows.data + u64(index[row] * rows.pitch + unit) * 16;
  }
};

// Which 16 bytes of a pixel this thread has in a block.
OCTAVO_INLINE int own_unit(int block) { return 4 * block + quarter(); }

// Brings all of these rows into L2.
template <int kBlocks>
OCTAVO_INLINE void prefetch(const Rows& rows, const Pixels& pixels) {
#pragma unroll
  for (int first = 0; first < kBlocks; first += 4) {
    const int channel = (first + quarter()) * kBlock;
#pragma unroll
    for (int row = 0; row < 2; ++row)
      prefetch_if(pixels.valid[row] && channel < rows.channels, pixels.in(rows, row, channel / 16));
  }
}

// Loads a link's input for one tile, and prefetches that of the next.
template <class Link>
OCTAVO_INLINE void load_input(const ChainParams& p, int tile, int next_tile, Codes (&codes)[Link::kDepth]) {
  const Rows& rows = p.links[Link::kRole].input;
  const Pixels pixels = Pixels(p, tile).sources<Link>(p);
  const u64 policy = l2_policy(rows.last_use);
  unroll<Link::kDepth>([&]<int kAt>(Index<kAt>) {
    const bool exists = kAt + 1 < Link::kDepth || 16 * own_unit(kAt) < rows.channels;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      load_if<16, kAt * kBlock>(pixels.valid[row] && exists, pixels.in(rows, row, own_unit(0)), policy,
                                codes[kAt].words[row]);
    }
  });
  prefetch<Link::kDepth>(rows, Pixels(p, next_tile).sources<Link>(p));
}

// Requantizes a block, and stores it if anything outside the chain reads it.
template <class Link>
OCTAVO_INLINE Codes finish(const ChainParams& p, const Pixels& pixels, int block, BlockSums& sums,
                           const Codes& residual = {}) {
  const Codes codes = requantize<Link>(p, block, sums, residual);
  const Rows& rows = p.links[Link::kRole].output;
  const Pixels kept = pixels.stored<Link>(p);
  const bool exists = !Link::kRagged || 16 * own_unit(block) < rows.channels;
#pragma unroll
  for (int row = 0; row < 2 && Link::kStored; ++row)
    store_if<16, 0>(kept.valid[row] && exists, kept.in(rows, row, own_unit(block)), codes.words[row]);
  return codes;
}

// A warp asks for 64 bytes of each pixel. DRAM is some 7% quicker if L2 reads the next three blocks with
// them.
OCTAVO_INLINE void fetch_block_if(bool wanted, u32 to, const char* from, u64 policy) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; "
      "@p cp.async.cg.shared.global.L2::cache_hint.L2::256B [%1], [%2], 16, %3; }" ::"r"(u32(wanted)),
      "r"(to), "l"(from), "l"(policy)
      : "memory");
}

// The residual's blocks, fetched C::kSlots ahead into *slots* of shared memory that belong to one thread
// each.
template <class C>
class Residuals {
 public:
  OCTAVO_INLINE Residuals(const ChainParams& p, int first_tile) : tile_(first_tile) {
#pragma unroll 1
    for (int i = 0; i < C::kSlots; ++i) refill(p);
  }

  OCTAVO_INLINE Codes take() const {
    wait_for_fetches<C::kSlots - 1>();
    Codes codes;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const auto own = *reinterpret_cast<const Vector<u32, 4>*>(shared_memory + slot() + row * kRowBytes);
#pragma unroll
      for (int i = 0; i < 4; ++i) codes.words[row][i] = own.words[i];
    }
    return codes;
  }

  // Call once what take() returned has been used.
  OCTAVO_INLINE void refill(const ChainParams& p) {
    const Pixels pixels(p, tile_);
    const bool exists = !C::Expand::kRagged || 16 * own_unit(block_) < p.residual.channels;
    // The shuffle keeps the address out of uniform registers; see hopper/kernels/loads.cuh.
    const u32 to = __shfl_sync(~0u, shared_address(shared_memory) + slot(), threadIdx.x % 32);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      fetch_block_if(pixels.valid[row] && exists, to + row * kRowBytes,
                     pixels.in(p.residual, row, own_unit(block_)), l2_policy(p.residual.last_use));
    }
    commit_fetches();
    slots_.next(C::kSlots);
    if (++block_ == C::Expand::kBlocks) block_ = 0, tile_ += C::kTeams * p.team_step;
  }

 private:
  static constexpr int kRowBytes = C::kTeams * 128 * 16;

  OCTAVO_INLINE u32 slot() const { return C::kSlotsAt + slots_.stage * 2 * kRowBytes + threadIdx.x * 16; }

  int tile_, block_ = 0;  // The next to fetch.
  Cursor slots_;
};

}  // namespace octavo::cuda::bottleneck
