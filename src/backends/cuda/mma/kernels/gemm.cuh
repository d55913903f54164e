// A product as an implicit GEMM with mma.sync: rows are the grid's positions, columns the filters, depth taps
// x channels.
//
// A block owns one column of tiles (blockIdx.x) and walks down it. A *crew* of C::kWarpsM x C::kWarpsN warps
// shares a tile, and each warp has 16 C::kMmas rows of C::kTileN columns. Where there are few rows, C::kCrews
// crews each take a share of the depth, and the first adds up. Other blocks on the same multiprocessor keep
// the tensor cores busy during an epilogue.
#pragma once

#include "backends/cuda/direct/mma.cuh"
#include "backends/cuda/mma/kernels/feed.cuh"
#include "backends/cuda/mma/kernels/sparse.cuh"

namespace octavo::cuda::warp_mma {

// With no columns in registers, hopper::ImagesInRegisters only calls a tile's images to L2.
template <class C>
struct Prefetching : C {
  static constexpr int kEarlyColumns = 0;
};

template <class C>
struct DenseMmas {
  using L = Layout<C>;
  using Sums = hopper::Sums<C>;
  static constexpr int kSliceDepth = 32, kGroups = C::kTileN / 16;

  // A warp's operands for one *slice* of depth.
  struct Fragments {
    u32 inputs[C::kMmas][4], weights[kGroups][4];
  };

  static OCTAVO_INLINE Fragments read(const Params& p, const Place<C>& at, int slice) {
    const u32 lane = threadIdx.x % 32;
    const u32 input = L::swizzled(L::warp_row() + lane % 16, lane / 16) + L::inputs(p, at.stage);
    const u32 weight = L::swizzled(hopper::warp_column<C>() + lane / 16 * 8 + lane % 8, lane / 8 % 2) +
                       L::weights(p, at.slot);
    Fragments fragments;
#pragma unroll
    for (int m = 0; m < C::kMmas; ++m)
      load_matrices(fragments.inputs[m], hopper::shared_memory + (input ^ 32 * slice) + m * 16 * C::kTileK);
#pragma unroll
    for (int n = 0; n < kGroups; ++n)
      load_matrices(fragments.weights[n], hopper::shared_memory + (weight ^ 32 * slice) + n * 16 * C::kTileK);
    return fragments;
  }

  static OCTAVO_INLINE void multiply(const Fragments& fragments, Sums& sums) {
    using Weight = typename Types<s8, f16>::template At<kSame<typename C::Input, f16>>;
#pragma unroll
    for (int n = 0; n < 2 * kGroups; ++n) {
      const u32* weights = fragments.weights[n / 2] + n % 2 * 2;
#pragma unroll
      for (int i = 0; i < C::kMmas; ++i) {
        // Back and forth, so that each MMA shares an operand with the one before.
        const int m = n % 2 == 0 ? i : C::kMmas - 1 - i;
        mma<typename C::Input, Weight>(four_at(sums.parts[m][0] + 4 * n), fragments.inputs[m], weights[0],
                                       weights[1]);
      }
    }
  }

  static OCTAVO_INLINE void finish(Sums& /*sums*/) {}
};

template <class C>
class Gemm {
 public:
  static OCTAVO_INLINE void run(const Params& p) {
    const int warp = threadIdx.x / 32;
    const Work<C> work(p);
    const auto locate_row = [&](int tile, int r) { return locate(p, work, tile, r); };
    using Locate = decltype(locate_row);
    using Epilogue = hopper::Epilogue<C, Locate>;
    let_next_kernel_start();
    if (C::kCounted && blockIdx.y >= work.tiles) return wait_for_previous_kernel();
    fetch_column_constants(p);
    wait_for_previous_kernel();
    Feed<C> feed(p, work);
    feed.fill();
    Epilogue::await_inputs(p, warp);
    Epilogue epilogue(p, warp, blockIdx.y, locate_row);
    hopper::ImagesInRegisters<Prefetching<C>, Locate> prefetcher(p, warp, blockIdx.y, locate_row);
    prefetcher.before_products(blockIdx.y, 0);
    hopper::wait_for_fetches<C::kStages - 1>();
    __syncthreads();

    Place<C> at{};
#pragma unroll 1
    for (int tile = blockIdx.y; tile < work.tiles; tile += gridDim.y) {
      if (C::kLoadsFirst) epilogue.begin(tile, 0);
      prefetcher.before_products(tile + gridDim.y, 0);
      Sums sums{};
      multiply_tile(p, feed, at, sums);
      if (!C::kLoadsFirst) epilogue.begin(tile, 0);
      if constexpr (C::kCrews > 1) add_up(p, sums);
      if (L::crew() == 0) Mmas::finish(sums), epilogue.finish(tile, sums);
    }
  }

 private:
  using L = Layout<C>;
  using Sums = hopper::Sums<C>;
  using Mmas = typename Types<DenseMmas<C>, SparseMmas<C>>::template At<C::kSparse>;
  using Fragments = typename Mmas::Fragments;
  static constexpr int kSlices = C::kTileK / Mmas::kSliceDepth;
  static_assert(C::kMmaN == C::kTileN && C::kSlotSets == 0);

  static OCTAVO_INLINE hopper::Position locate(const Params& p, const Work<C>& work, int tile, int r) {
    const u32 index = work.first_row(tile) + L::warp_row() + threadIdx.x % 32 / 4 + 8 * r;
    u32 image = index;
    const int x = split_off(image, p.x.positions), y = split_off(image, p.y.positions);
    return {int(index), int(image), y, x, tile < work.tiles && index < work.rows && L::crew() == 0};
  }

  // They arrive with the first step.
  static OCTAVO_INLINE void fetch_column_constants(const Params& p) {
    constexpr int kBytes = L::kColumns / 16 * sizeof(hopper::ColumnGroup);
    const char* from = reinterpret_cast<const char*>(p.columns) + blockIdx.x * kBytes;
#pragma unroll 1
    for (int byte = 16 * threadIdx.x; byte < kBytes; byte += 16 * C::kCrews * L::kCrewThreads)
      fetch_piece(hopper::shared_memory + hopper::kBarrierBytes + byte, from + byte);
  }

  // With C::kReadsAhead, each slice is read during the MMAs of the one before, also across a barrier.
  static OCTAVO_INLINE void multiply_tile(const Params& p, Feed<C>& feed, Place<C>& at, Sums& sums) {
    Fragments next;
    if (C::kReadsAhead) next = Mmas::read(p, at, 0);
    int steps = p.bursts;
#pragma unroll 1
    do {
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        const Fragments now = C::kReadsAhead ? next : Mmas::read(p, at, slice);
        const auto read_ahead = [&] {
          if (C::kReadsAhead) next = Mmas::read(p, at, (slice + 1) % kSlices);
        };
        if (slice + 1 < kSlices) {
          read_ahead();
        } else {
          at.next(p);
          feed.turn(read_ahead);
        }
        Mmas::multiply(now, sums);
      }
    } while (--steps > 0);
  }

  static OCTAVO_INLINE void add_up(const Params& p, Sums& sums) {
    struct alignas(16) Four {
      typename C::Sum values[4];
    };
    constexpr int kInRow = C::kTileN / 8, kFours = C::kMmas * kInRow;
    Four* inboxes = reinterpret_cast<Four*>(hopper::shared_memory + p.inboxes_at) + L::member();
    const auto own = [&](int i) { return sums.parts[i / kInRow][0] + i % kInRow * 4; };
    __syncthreads();  // The first crew may still be reading the last tile's.
    if (L::crew() > 0) {
#pragma unroll
      for (int i = 0; i < kFours; ++i)
        inboxes[((L::crew() - 1) * kFours + i) * L::kCrewThreads] = {own(i)[0], own(i)[1], own(i)[2],
                                                                     own(i)[3]};
    }
    __syncthreads();
    if (L::crew() > 0) return;
#pragma unroll
    for (int i = 0; i < (C::kCrews - 1) * kFours; ++i) {
      const Four other = inboxes[i * L::kCrewThreads];
#pragma unroll
      for (int j = 0; j < 4; ++j) own(i % kFours)[j] += other.values[j];
    }
  }
};

}  // namespace octavo::cuda::warp_mma
