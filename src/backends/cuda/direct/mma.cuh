// The tensor core instructions that every chip from sm_75 has.
#pragma once

#include "backends/cuda/primitives.cuh"

namespace octavo::cuda {

// Four matrices of 8 lines of 16 bytes in shared memory. Lane i gives line i % 8 of matrix i / 8, and gets
// word i % 4 of line i / 4 of each.
OCTAVO_INLINE void load_matrices(u32 (&words)[4], const void* line) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(u32(__cvta_generic_to_shared(line)))
               : "memory");
}

template <class T>
OCTAVO_INLINE auto& four_at(T* first) {
  return *reinterpret_cast<T(*)[4]>(first);
}

// Adds the product of 16 rows and 8 columns over 32 bytes of depth. `a` holds the upper and lower rows for
// the first 16 bytes, and then for the rest. Lane i has the sums of rows i / 4 and i / 4 + 8, in the columns
// i % 4 * 2 and the next.
template <class Left, class Right>
OCTAVO_INLINE void mma(float (&sums)[4], const u32 (&a)[4], u32 low, u32 high) {
  static_assert(kSame<Left, f16> && kSame<Right, f16>);
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(low), "r"(high));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half)
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? low : high));
#endif
}

// An instruction's types must be spelled out in its text.
#if __CUDA_ARCH__ >= 800
#define OCTAVO_MMA_CODES(types)                                             \
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32." types               \
               ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "        \
               "{%0, %1, %2, %3};"                                          \
               : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(low), "r"(high))
#else
#define OCTAVO_MMA_CODES(types)                                                                       \
  unroll<4>([&]<int i>(Index<i>) {                                                                    \
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32." types ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
                 : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])                                   \
                 : "r"(a[i]), "r"(i < 2 ? low : high));                                               \
  })
#endif

template <class Left, class Right>
OCTAVO_INLINE void mma(int (&sums)[4], const u32 (&a)[4], u32 low, u32 high) {
  if constexpr (kSame<Left, s8> && kSame<Right, s8>) OCTAVO_MMA_CODES("s8.s8");
  if constexpr (kSame<Left, s8> && kSame<Right, u8>) OCTAVO_MMA_CODES("s8.u8");
  if constexpr (kSame<Left, u8> && kSame<Right, s8>) OCTAVO_MMA_CODES("u8.s8");
  if constexpr (kSame<Left, u8> && kSame<Right, u8>) OCTAVO_MMA_CODES("u8.u8");
}

#undef OCTAVO_MMA_CODES

}  // namespace octavo::cuda
