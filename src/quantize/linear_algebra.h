// The two matrix routines that weight rounding needs. They give the same bits on every processor.
#pragma once

#include <cstdint>

namespace octavo {

// A view of floats.
struct Matrix {
  float* data;
  int64_t rows, columns;
  int64_t row_stride, column_stride = 1;

  float& at(int64_t row, int64_t column) const { return data[row * row_stride + column * column_stride]; }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  // The ends are not included.
  Matrix part(int64_t row, int64_t row_end, int64_t column, int64_t column_end) const {
    return {&at(row, column), row_end - row, column_end - column, row_stride, column_stride};
  }
};

enum class Entries {
  kAll,
  kUpper,  // Those below the diagonal end up holding anything.
};

// sums += factor * a * b. The column strides of `sums` and `b` are 1.
void add_product(const Matrix& sums, float factor, const Matrix& a, const Matrix& b,
                 Entries entries = Entries::kAll);

// Replaces the upper triangle of a positive definite H by that of the U for which H = transposed(U) * U.
void factor_cholesky(const Matrix& square);

}  // namespace octavo
