#include "quantize/linear_algebra.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace octavo {
namespace {

// A tile fills AVX2's registers, a panel of `b` stays in the first cache, and a block of `a` in the second.
constexpr int64_t kTileRows = 6, kTileColumns = 16, kDepth = 256, kBlockRows = 32 * kTileRows;

using Tile = float[kTileRows][kTileColumns];

// Each lane sums in the same order and nothing is fused, so the vectors' width changes no bit.
template <int kLanes>
__attribute__((always_inline)) inline void multiply_tile(const float* a, const float* b, int64_t depth,
                                                         Tile& tile) {
  // NOLINTNEXTLINE(modernize-use-using): an alias would drop the attribute.
  typedef float Lanes __attribute__((vector_size(kLanes * sizeof(float))));
  for (int column = 0; column < kTileColumns; column += 2 * kLanes) {
    Lanes sums[kTileRows][2] = {};
    for (int64_t k = 0; k < depth; ++k) {
      Lanes left, right;
      std::memcpy(&left, b + k * kTileColumns + column, sizeof left);
      std::memcpy(&right, b + k * kTileColumns + column + kLanes, sizeof right);
#pragma GCC unroll 6
      for (int i = 0; i < kTileRows; ++i) {
        sums[i][0] += a[k * kTileRows + i] * left;
        sums[i][1] += a[k * kTileRows + i] * right;
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < kTileRows; ++i) {
      const Lanes left = sums[i][0], right = sums[i][1];
      std::memcpy(&tile[i][column], &left, sizeof left);
      std::memcpy(&tile[i][column + kLanes], &right, sizeof right);
    }
  }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) void multiply_avx2(const float* a, const float* b, int64_t depth,
                                                   Tile& tile) {
  multiply_tile<8>(a, b, depth, tile);
}
#endif

void multiply(const float* a, const float* b, int64_t depth, Tile& tile) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return multiply_avx2(a, b, depth, tile);
#endif
  multiply_tile<4>(a, b, depth, tile);
}

// As [tile][depth][row of the tile].
void pack_rows(const Matrix& a, float factor, float* packed) {
  for (int64_t first = 0; first < a.rows; first += kTileRows)
    for (int64_t k = 0; k < a.columns; ++k)
      for (int64_t i = first; i < first + kTileRows; ++i) *packed++ = i < a.rows ? factor * a.at(i, k) : 0;
}

void pack_columns(const Matrix& b, float* packed) {
  for (int64_t k = 0; k < b.rows; ++k, packed += kTileColumns) {
    if (b.columns == kTileColumns) {
      std::memcpy(packed, &b.at(k, 0), kTileColumns * sizeof(float));
    } else {
      std::fill(std::copy_n(&b.at(k, 0), b.columns, packed), packed + kTileColumns, 0.0F);
    }
  }
}

// For at most kBlockRows by kDepth of `a`, which start at row `top` of the whole.
void add_block(const Matrix& sums, float factor, const Matrix& a, const Matrix& b, int64_t top,
               Entries entries) {
  alignas(64) float rows[kBlockRows * kDepth], panel[kDepth * kTileColumns];
  pack_rows(a, factor, rows);
  const bool upper = entries == Entries::kUpper;
  for (int64_t column = upper ? top : 0; column < b.columns; column += kTileColumns) {
    const int64_t width = std::min(kTileColumns, b.columns - column);
    pack_columns(b.part(0, b.rows, column, column + width), panel);
    const int64_t end = upper ? std::min(a.rows, column + width - top) : a.rows;
    for (int64_t row = 0; row < end; row += kTileRows) {
      Tile tile;
      multiply(rows + row * b.rows, panel, b.rows, tile);
      for (int64_t i = 0; i < std::min(kTileRows, a.rows - row); ++i) {
        float* to = &sums.at(row + i, column);
        for (int64_t j = 0; j < width; ++j) to[j] += tile[i][j];
      }
    }
  }
}

// The rows before `first` have been taken out of these already.
void factor_rows(const Matrix& h, int64_t first, int64_t end) {
  if (end - first == 1) {
    const float inverse = 1 / std::sqrt(h.at(first, first));
    for (int64_t column = first; column < h.columns; ++column) h.at(first, column) *= inverse;
    return;
  }
  const int64_t middle = (first + end) / 2;
  factor_rows(h, first, middle);
  add_product(h.part(middle, end, middle, h.columns), -1, h.part(first, middle, middle, end).transposed(),
              h.part(first, middle, middle, h.columns), Entries::kUpper);
  factor_rows(h, middle, end);
}

}  // namespace

void add_product(const Matrix& sums, float factor, const Matrix& a, const Matrix& b, Entries entries) {
  for (int64_t k = 0; k < a.columns; k += kDepth) {
    const int64_t k_end = std::min(k + kDepth, a.columns);
    for (int64_t row = 0; row < a.rows; row += kBlockRows) {
      const int64_t row_end = std::min(row + kBlockRows, a.rows);
      add_block(sums.part(row, row_end, 0, sums.columns), factor, a.part(row, row_end, k, k_end),
                b.part(k, k_end, 0, b.columns), row, entries);
    }
  }
}

void factor_cholesky(const Matrix& square) { factor_rows(square, 0, square.rows); }

}  // namespace octavo
