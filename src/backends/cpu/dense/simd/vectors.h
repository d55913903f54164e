// The routines in this folder are written once, over the compiler's vector types and a struct `V` of the few
// operations that those lack: Portable, Avx2, Avx512 or Neon. Every function is static or depends on a type
// that is local to its file, so that a copy compiled for one instruction set can never serve another.
#pragma once

#include <cstring>

#include "backends/cpu/dense/routines.h"

// Without it g++ keeps arrays of vectors in memory.
#define OCTAVO_UNROLL _Pragma("GCC unroll 32")

namespace octavo::cpu::dense {

template <int Size>
struct VectorTypes {
  static constexpr int kBytes = Size, kLanes = Size / 4;
  // NOLINTBEGIN(modernize-use-using): g++ ignores a dependent vector_size in an alias.
  typedef uint8_t Bytes __attribute__((vector_size(Size)));
  typedef int16_t Words __attribute__((vector_size(Size)));
  typedef int32_t Ints __attribute__((vector_size(Size)));
  typedef uint32_t Unsigned __attribute__((vector_size(Size)));
  typedef float Floats __attribute__((vector_size(Size)));
  // NOLINTEND(modernize-use-using)

  // How the finishers walk their rows.
  template <class FinishRow>
  [[gnu::always_inline]] static void each_row(const Sums& sums, FinishRow finish_row) {
    for (int row = 0; row < sums.rows; ++row) finish_row(row);
  }
};

template <class T>
[[gnu::always_inline]] static inline T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
[[gnu::always_inline]] static inline void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// The first count % 8 of `bytes`.
[[gnu::always_inline]] static inline void store_last_bytes(uint8_t* to, uint64_t bytes, int count) {
  if (count & 4) store(to, static_cast<uint32_t>(bytes)), bytes >>= 32, to += 4;
  if (count & 2) store(to, static_cast<uint16_t>(bytes)), bytes >>= 16, to += 2;
  if (count & 1) *to = static_cast<uint8_t>(bytes);
}

// Subtracting zero keeps every float as it is, -0 included.
template <class Vector, class T>
[[gnu::always_inline]] static inline Vector splat(T value) {
  return value - Vector{};
}

// Both return `x` where it is NaN.
template <class T>
[[gnu::always_inline]] static inline T at_least(T x, T low) {
  return low > x ? low : x;
}

template <class T>
[[gnu::always_inline]] static inline T at_most(T x, T high) {
  return high < x ? high : x;
}

// Where a column lies in the first row of sums.
static constexpr ptrdiff_t sums_offset(int column, ptrdiff_t panel_sums = kPanelSums) {
  return column / kPanel * panel_sums + column % kPanel;
}

}  // namespace octavo::cpu::dense
