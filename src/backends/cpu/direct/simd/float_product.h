// A product of floats that lie where they were computed. Unlike those of dense/, it needs no panels.
#pragma once

#include "backends/cpu/direct/row_loops.h"
#include "backends/cpu/direct/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

constexpr int kProductRows = 6, kProductVectors = kLanes == 16 || OCTAVO_NEON ? 4 : 2;

HWY_INLINE void add_product(Floats& sum, Floats a, Floats b) {
#if OCTAVO_WIDE_X86
  // Given the intrinsic, g++ 12 moves the sums from register to register, and spills.
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif OCTAVO_NEON
  // `a` is one value in every lane, and need not be broadcast.
  asm volatile("fmla %0.4s, %2.4s, %1.s[0]" : "+w"(sum.raw) : "w"(a.raw[0]), "w"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// The tile at the product's first row and column, or a smaller one if less is left.
template <int kRows, int kVectors>
void multiply_tile(const FloatProduct& p, int64_t rows, int64_t columns) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_tile<kRows - 1, kVectors>(p, rows, columns);
  }
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes) return multiply_tile<kRows, kVectors - 1>(p, rows, columns);
  }
  const int64_t row_stride = p.left_row_stride, depth_stride = p.left_depth_stride, pitch = p.sums_pitch;
  float* to = p.sums;
  Floats sums[kRows][kVectors];
  OCTAVO_UNROLL for (int i = 0; i < kRows; ++i) {
    OCTAVO_UNROLL for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = p.accumulates ? load_floats(to + i * pitch + j * kLanes) : splat(0);
    }
  }
  const float *left = p.left, *right = p.right;
  for (int64_t k = p.depth; k > 0; --k, left += depth_stride, right += p.right_pitch) {
    Floats factors[kVectors];
    OCTAVO_UNROLL for (int j = 0; j < kVectors; ++j) factors[j] = load_floats(right + j * kLanes);
    OCTAVO_UNROLL for (int i = 0; i < kRows; ++i) {
      const Floats x = splat(left[i * row_stride]);
      OCTAVO_UNROLL for (int j = 0; j < kVectors; ++j) add_product(sums[i][j], x, factors[j]);
    }
  }
  OCTAVO_UNROLL for (int i = 0; i < kRows; ++i) {
    OCTAVO_UNROLL for (int j = 0; j < kVectors; ++j) store_floats(sums[i][j], to + i * pitch + j * kLanes);
  }
}

template <int kRows, int kVectors>
void multiply_tiles(const FloatProduct& product) {
  const auto [rows, columns] = product.extent;
  FloatProduct tile = product;
  for (int64_t column = 0; column < columns; column += kVectors * kLanes) {
    tile.right = product.right + column;
    for (int64_t row = 0, height = 0; row < rows; row += height) {
      // A last tile of one or two rows would wait for its own sums, so the last two share what is left.
      const int64_t left = rows - row;
      height = left <= kRows ? left : smaller(kRows, (left + 1) / 2);
      tile.left = product.left + row * product.left_row_stride;
      tile.sums = product.sums + row * product.sums_pitch + column;
      multiply_tile<kRows, kVectors>(tile, height, columns - column);
    }
  }
}

// Fewer rows need more columns to keep the multipliers busy.
inline void multiply_floats(const FloatProduct& product) {
  if (product.extent.rows == 1) return multiply_tiles<1, 8>(product);
  if (product.extent.rows == 2) return multiply_tiles<2, 4>(product);
  multiply_tiles<kProductRows, kProductVectors>(product);
}

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
