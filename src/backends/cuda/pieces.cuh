// Moving *pieces* of 16 aligned bytes from global to shared memory. Only the first `size` bytes of a piece
// count, and the rest become 0. With a size of 0, nothing is read.
#pragma once

#include "backends/cuda/primitives.cuh"

namespace octavo::cuda {

// With kCached the piece also stays in L1.
template <bool kCached>
OCTAVO_INLINE uint4 load_piece(bool wanted, const char* from) {
  uint4 piece{};
#define OCTAVO_LOAD_PIECE(cache)                                            \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; @p ld.global" cache   \
               ".v4.u32 {%0, %1, %2, %3}, [%5]; }"                          \
               : "+r"(piece.x), "+r"(piece.y), "+r"(piece.z), "+r"(piece.w) \
               : "r"(u32(wanted)), "l"(from))
  if constexpr (kCached) OCTAVO_LOAD_PIECE(".ca");
  if constexpr (!kCached) OCTAVO_LOAD_PIECE(".cg");
#undef OCTAVO_LOAD_PIECE
  return piece;
}

OCTAVO_INLINE uint4 first_bytes(const uint4& piece, int size) {
  const auto kept = [&](int word) { return __funnelshift_lc(~0u, 0, 8 * max(size - 4 * word, 0)); };
  return {piece.x & kept(0), piece.y & kept(1), piece.z & kept(2), piece.w & kept(3)};
}

// From sm_80 this is a cp.async, which the caller commits and waits for. It has no L2 cache hint: ptxas 13.0
// turns one into an illegal instruction wherever it adds a uniform register to the shared address.
template <bool kCached = false>
OCTAVO_INLINE void fetch_piece(char* to, const char* from, int size = 16, bool wanted = true) {
#if __CUDA_ARCH__ >= 800
#define OCTAVO_FETCH_PIECE(cache)                                                                        \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p cp.async" cache                                 \
               ".shared.global.L2::128B [%0], [%1], 16, %2; }" ::"r"(u32(__cvta_generic_to_shared(to))), \
               "l"(from), "r"(size), "r"(u32(wanted))                                                    \
               : "memory")
  if constexpr (kCached) OCTAVO_FETCH_PIECE(".ca");
  if constexpr (!kCached) OCTAVO_FETCH_PIECE(".cg");
#undef OCTAVO_FETCH_PIECE
#else
  if (wanted) *reinterpret_cast<uint4*>(to) = first_bytes(load_piece<kCached>(size > 0, from), size);
#endif
}

}  // namespace octavo::cuda
