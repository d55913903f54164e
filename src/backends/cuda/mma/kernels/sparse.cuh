// The MMAs of gemm.cuh for 2:4 sparse weights, from sm_80. Only the first operand can be sparse, so the
// weights and the inputs swap roles, and a tile's sums are transposed at its end.
#pragma once

#include "backends/cuda/direct/mma.cuh"
#include "backends/cuda/mma/kernels/feed.cuh"

// Later chips are far slower without the promise that places ascend, which older compilers cannot spell.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1205
#define OCTAVO_SPARSE_FORM "mma.sp::ordered_metadata"
#else
#define OCTAVO_SPARSE_FORM "mma.sp"
#endif

// clang-format off
#define OCTAVO_SPARSE_MMA(shape_and_types, sum)                                                             \
  asm volatile(OCTAVO_SPARSE_FORM ".sync.aligned." shape_and_types                                          \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, 0;"         \
               : sum(sums[0]), sum(sums[1]), sum(sums[2]), sum(sums[3])                                     \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]),    \
                 "r"(places))
// clang-format on

namespace octavo::cuda::warp_mma {

template <class C>
class SparseMmas {
 public:
  using Sums = hopper::Sums<C>;
  static constexpr int kSliceDepth = 64, kGroups = C::kTileN / 16;

  // Each MMA takes 8 rows of the input, and a group of 16 columns.
  struct Fragments {
    u32 inputs[2 * C::kMmas][4];
    Vector<u32, 4> kept[kGroups];
    u32 places[kGroups];
  };

  static OCTAVO_INLINE Fragments read(const Params& p, const Place<C>& at, int slice) {
    const u32 lane = threadIdx.x % 32;
    const u32 input = L::swizzled(L::warp_row() + lane % 8, lane / 8) + L::inputs(p, at.stage);
    const char* groups = hopper::shared_memory + L::weights(p, at.slot) +
                         (slice * L::kColumns + hopper::warp_column<C>()) / 16 * kSparseGroupBytes;
    Fragments fragments;
#pragma unroll
    for (int m = 0; m < 2 * C::kMmas; ++m)
      load_matrices(fragments.inputs[m],
                    hopper::shared_memory + (input ^ kSliceDepth * slice) + m * 8 * C::kTileK);
#pragma unroll
    for (int n = 0; n < kGroups; ++n) {
      fragments.kept[n] = reinterpret_cast<const Vector<u32, 4>*>(groups + n * kSparseGroupBytes)[lane];
      fragments.places[n] =
          reinterpret_cast<const u32*>(groups + n * kSparseGroupBytes + kKeptGroupBytes)[lane];
    }
    return fragments;
  }

  static OCTAVO_INLINE void multiply(const Fragments& fragments, Sums& sums) {
#pragma unroll
    for (int n = 0; n < kGroups; ++n) {
#pragma unroll
      for (int m = 0; m < 2 * C::kMmas; ++m)
        mma(sums.parts[m / 2][0] + 8 * n + m % 2 * 4, fragments.kept[n].words, fragments.inputs[m],
            fragments.places[n]);
    }
  }

  // Puts the sums where dense MMAs leave them. Each 16 x 16 is four squares, and a lane has two sums of each.
  static OCTAVO_INLINE void finish(Sums& sums) {
#pragma unroll
    for (int i = 0; i < C::kMmas * kGroups; ++i) {
      Sum* eight = sums.parts[i / kGroups][0] + i % kGroups * 8;
      const uint2 squares[] = {transposed(eight), transposed(eight + 4), transposed(eight + 2),
                               transposed(eight + 6)};
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const u32 bits = j % 2 == 0 ? squares[j / 2].x : squares[j / 2].y;
        eight[j] = kSame<Sum, float> ? Sum(__uint_as_float(bits)) : Sum(bits);
      }
    }
  }

 private:
  using L = Layout<C>;
  using Sum = typename C::Sum;

  static OCTAVO_INLINE void mma(Sum* sums, const u32 (&a)[4], const u32 (&b)[4], u32 places) {
    if constexpr (kSame<typename C::Input, f16>) OCTAVO_SPARSE_MMA("m16n8k32.row.col.f32.f16.f16.f32", "+f");
    if constexpr (kSame<typename C::Input, s8>) OCTAVO_SPARSE_MMA("m16n8k64.row.col.s32.s8.s8.s32", "+r");
    if constexpr (kSame<typename C::Input, u8>) OCTAVO_SPARSE_MMA("m16n8k64.row.col.s32.s8.u8.s32", "+r");
  }

  // movmatrix transposes elements of 16 bits, so the low and the high halves go apart.
  static OCTAVO_INLINE uint2 transposed(const Sum* pair) {
    const auto bits = [&](int i) { return kSame<Sum, float> ? __float_as_uint(pair[i]) : u32(pair[i]); };
    u32 halves[] = {__byte_perm(bits(0), bits(1), 0x5410), __byte_perm(bits(0), bits(1), 0x7632)};
#pragma unroll
    for (u32& word : halves) asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
    return {__byte_perm(halves[0], halves[1], 0x5410), __byte_perm(halves[0], halves[1], 0x7632)};
  }
};

}  // namespace octavo::cuda::warp_mma
