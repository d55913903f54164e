// Runs a layer's steps and stores on a rectangle of its results, a cache-sized piece at a time.
#pragma once

#include "backends/cpu/direct/program.h"
#include "plan/backend.h"

namespace octavo::cpu {

// A rectangle of results, and where the matching elements of any operand lie.
class Block {
 public:
  explicit Block(Extent extent, bool transposes = false) : extent(extent), transposes(transposes) {}
  virtual Plane plane(const View& view) const = 0;

  Extent extent;
  bool transposes;  // Some operand is contiguous along the rows' axis, so pieces should be nearly square.

 protected:
  ~Block() = default;
};

// Pixels by channels of a Product or Pool. See ResultTile.
class ImageBlock final : public Block {
 public:
  ImageBlock(int channel_axis, Extent extent, int64_t first_pixel, int64_t first_channel,
             const int32_t* pixels = nullptr)
      : Block(extent),
        channel_axis_(channel_axis),
        first_pixel_(first_pixel),
        first_channel_(first_channel),
        pixels_(pixels) {}

  Plane plane(const View& view) const override;

 private:
  int channel_axis_;
  int64_t first_pixel_, first_channel_;
  const int32_t* pixels_;
};

// Part of one of the matrices that the last two axes of `shape` hold. They count in row-major order.
class MatrixBlock final : public Block {
 public:
  MatrixBlock(Extent extent, const Extents& shape, int64_t matrix, int64_t row, int64_t column)
      : Block(extent), shape_(shape), matrix_(matrix), row_(row), column_(column) {}

  Plane plane(const View& view) const override { return plane_at(view, row_, column_); }
  // From another place in the same matrix.
  Plane plane_at(const View& view, int64_t row, int64_t column) const;

 private:
  const Extents& shape_;
  int64_t matrix_, row_, column_;
};

// size_of(), but inline: blocks can be small.
inline int element_bytes(DType dtype) {
  return dtype == DType::kFloat32 ? 4 : is_8bit(dtype) ? 1 : static_cast<int>(size_of(dtype));
}

inline char* address_of(const View& view, int64_t offset) {
  return static_cast<char*>(view.data) + offset * element_bytes(view.dtype);
}

inline Plane dense_plane(const void* data, int64_t pitch) {
  return {const_cast<char*>(static_cast<const char*>(data)), pitch, 1};
}

inline bool is_dense(Extent extent, const Plane& plane) {
  return plane.rows == nullptr && (plane.column_stride == 1 || extent.columns == 1) &&
         (plane.row_stride == extent.columns || extent.rows == 1);
}

// Part of a block.
struct Piece {
  int64_t row, column;
  Extent extent;

  int64_t size() const { return extent.rows * extent.columns; }
  Plane of(Plane whole, DType dtype) const {
    if (whole.rows != nullptr) whole.rows += row;
    whole.data += ((whole.rows != nullptr ? 0 : row * whole.row_stride) + column * whole.column_stride) *
                  element_bytes(dtype);
    return whole;
  }
};

class PieceBlock final : public Block {
 public:
  PieceBlock(const Block& whole, const Piece& piece)
      : Block(piece.extent, whole.transposes), whole_(whole), piece_(piece) {}

  Plane plane(const View& view) const override { return piece_.of(whole_.plane(view), view.dtype); }

 private:
  const Block& whole_;
  Piece piece_;
};

// Elements in a piece. A few slots of this size fit the first-level cache beside the tensors' own lines.
constexpr int64_t kPieceElements = 2048;

// `capacity` is a multiple of kMaxLanes.
template <class Visit>
void for_each_piece(Extent extent, bool transposes, int64_t capacity, Visit visit) {
  const auto [rows, columns] = extent;
  if (rows * columns <= capacity) return visit(Piece{0, 0, extent});
  const auto whole_vectors = [](int64_t count) {
    return count < kMaxLanes ? count : count / kMaxLanes * kMaxLanes;
  };
  const int64_t widest = transposes ? std::max(2 * kMaxLanes, whole_vectors(capacity / rows)) : capacity;
  const int64_t width = std::min({columns, widest, capacity}), height = whole_vectors(capacity / width);
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      visit(Piece{row, column, {std::min(height, rows - row), std::min(width, columns - column)}});
    }
  }
}

// Converts a plane to dense floats, padded to kMaxLanes.
void load_plane(const Loops& loops, const Decoding& decoding, Extent extent, const Plane& from, float* to);
// The same into rows that are `pitch` apart. It writes nothing else.
void load_rows(const Loops& loops, const Decoding& decoding, Extent extent, const Plane& from, float* to,
               int64_t pitch);

class Evaluator {
 public:
  Evaluator(const Layer& layer, Isa isa);

  // The main results are the elements of `main`, decoded. Touches only the block's own elements.
  void run(const Call& call, const Block& block, const Decoding& decoding, const Plane& main) const;

  const Loops& loops() const { return loops_; }

 private:
  const Loops& loops_;
  Program program_;
  int64_t capacity_;  // Of a slot.
};

}  // namespace octavo::cpu
