#include "backends/cpu/direct/evaluator.h"

namespace octavo::cpu {
namespace {

// All slots together. They lie on the stack.
constexpr int64_t kSlotFloats = 6 * kPieceElements;

// Rows this long are converted where they lie. Shorter ones are first made into one run, for which a copy
// costs less than a call and a ragged end each.
constexpr int64_t kLongRow = 256;

bool is_plain(const Decoding& decoding) { return decoding.dtype == DType::kFloat32 && decoding.scale == 1; }

char* row_of(const Plane& plane, DType dtype, int64_t row) {
  return plane.data +
         (plane.rows != nullptr ? plane.rows[row] : row) * plane.row_stride * element_bytes(dtype);
}

void load_run(const Loops& loops, const Decoding& decoding, const void* from, Combine combine,
              const float* other, float* to, int64_t count) {
  if (is_8bit(decoding.dtype) || decoding.dtype == DType::kFloat32 || decoding.dtype == DType::kInt32) {
    return loops.load(decoding, from, combine, other, to, count);
  }
  alignas(64) float floats[kPieceElements];
  if (decoding.dtype == DType::kFloat16 && loops.from_half != nullptr) {
    loops.from_half(from, floats, count);
  } else {
    visit_dtype(decoding.dtype, [&]<class T>(T) {
      for (int64_t i = 0; i < count; ++i) floats[i] = static_cast<float>(static_cast<const T*>(from)[i]);
    });
  }
  loops.load({.scale = decoding.scale}, floats, combine, other, to, count);
}

void load_piece(const Loops& loops, const Decoding& decoding, Extent extent, const Plane& from,
                Combine combine, const float* other, float* to) {
  const auto [rows, columns] = extent;
  if (is_dense(extent, from)) return load_run(loops, decoding, from.data, combine, other, to, rows * columns);
  if (is_plain(decoding) && combine == Combine::kNone) {
    return loops.copy(sizeof(float), extent, from, dense_plane(to, columns));
  }
  if (from.column_stride == 1 && columns >= kLongRow && columns % kMaxLanes == 0) {
    for (int64_t r = 0; r < rows; ++r) {
      load_run(loops, decoding, row_of(from, decoding.dtype, r), combine, other + r * columns,
               to + r * columns, columns);
    }
    return;
  }
  alignas(64) char gathered[kPieceElements * sizeof(double)];
  loops.copy(element_bytes(decoding.dtype), extent, from, dense_plane(gathered, columns));
  load_run(loops, decoding, gathered, combine, other, to, rows * columns);
}

void store_run(const Loops& loops, const Encoding& encoding, const float* from, void* to, int64_t count) {
  if (encoding.dtype == DType::kBool) {
    for (int64_t i = 0; i < count; ++i) static_cast<bool*>(to)[i] = from[i] != 0;
  } else if (encoding.dtype == DType::kInt32) {
    for (int64_t i = 0; i < count; ++i) static_cast<int32_t*>(to)[i] = static_cast<int32_t>(from[i]);
  } else if (encoding.dtype == DType::kInt64) {
    for (int64_t i = 0; i < count; ++i) static_cast<int64_t*>(to)[i] = static_cast<int64_t>(from[i]);
  } else if (encoding.dtype != DType::kFloat16) {
    loops.store(encoding, from, to, count);
  } else if (loops.to_half != nullptr) {
    loops.to_half(from, to, count);
  } else {
    for (int64_t i = 0; i < count; ++i) static_cast<Half*>(to)[i] = Half(from[i]);
  }
}

void store_piece(const Loops& loops, const Encoding& encoding, Extent extent, const float* from,
                 const Plane& to) {
  const auto [rows, columns] = extent;
  if (is_dense(extent, to)) return store_run(loops, encoding, from, to.data, rows * columns);
  if (encoding.dtype == DType::kFloat32 && encoding.low == -INFINITY && encoding.high == INFINITY) {
    return loops.copy(sizeof(float), extent, dense_plane(from, columns), to);
  }
  if (to.column_stride == 1 && columns >= kLongRow && columns % kMaxLanes == 0) {
    for (int64_t r = 0; r < rows; ++r) {
      store_run(loops, encoding, from + r * columns, row_of(to, encoding.dtype, r), columns);
    }
    return;
  }
  alignas(64) char encoded[kPieceElements * sizeof(int64_t)];
  store_run(loops, encoding, from, encoded, rows * columns);
  loops.copy(element_bytes(encoding.dtype), extent, dense_plane(encoded, columns), to);
}

}  // namespace

Plane ImageBlock::plane(const View& view) const {
  // The pixels' axes collapse, so the innermost one that moves has the pitch.
  int64_t pitch = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (axis != channel_axis_ && view.shape[axis] > 1) pitch = view.strides[axis];
  }
  const int64_t stride = view.strides[channel_axis_];
  return {address_of(view, first_pixel_ * pitch + first_channel_ * stride), pitch, stride,
          pitch != 0 ? pixels_ : nullptr};
}

Plane MatrixBlock::plane_at(const View& view, int64_t row, int64_t column) const {
  const size_t rows = shape_.size() - 2;
  int64_t offset = row * view.strides[rows] + column * view.strides[rows + 1];
  int64_t rest = matrix_;
  for (size_t axis = rows; axis-- > 0; rest /= shape_[axis])
    if (view.shape[axis] > 1) offset += rest % shape_[axis] * view.strides[axis];
  return {address_of(view, offset), view.strides[rows], view.strides[rows + 1]};
}

void load_plane(const Loops& loops, const Decoding& decoding, Extent extent, const Plane& from, float* to) {
  // Each piece is one run of `to`. It may spill into the next, which is written later.
  for_each_piece(extent, false, kPieceElements, [&](const Piece& piece) {
    float* start = to + piece.row * extent.columns + piece.column;
    load_piece(loops, decoding, piece.extent, piece.of(from, decoding.dtype), Combine::kNone, start, start);
  });
}

void load_rows(const Loops& loops, const Decoding& decoding, Extent extent, const Plane& from, float* to,
               int64_t pitch) {
  if (extent.rows == 0 || extent.columns == 0) return;
  const Plane all = dense_plane(to, pitch);
  if (is_plain(decoding)) return loops.copy(sizeof(float), extent, from, all);
  for_each_piece(extent, from.column_stride != 1, kPieceElements, [&](const Piece& piece) {
    alignas(64) float floats[kPieceElements];
    load_piece(loops, decoding, piece.extent, piece.of(from, decoding.dtype), Combine::kNone, floats, floats);
    loops.copy(sizeof(float), piece.extent, dense_plane(floats, piece.extent.columns),
               piece.of(all, DType::kFloat32));
  });
}

Evaluator::Evaluator(const Layer& layer, Isa isa)
    : loops_(loops_for(isa)),
      program_(translate_steps(layer)),
      capacity_(std::min(kPieceElements, kSlotFloats / program_.slots / kMaxLanes * kMaxLanes)) {
  check(capacity_ > 0, "a layer's steps keep too many values alive");
  for (const Operand& output : layer.outputs) {
    check(is_8bit(output.dtype) || output.dtype == DType::kFloat32 || output.dtype == DType::kFloat16 ||
              output.dtype == DType::kBool || output.dtype == DType::kInt32 || output.dtype == DType::kInt64,
          "a layer stores a type that it cannot");
  }
}

void Evaluator::run(const Call& call, const Block& block, const Decoding& decoding, const Plane& main) const {
  for_each_piece(block.extent, block.transposes, capacity_, [&](const Piece& piece) {
    alignas(64) float slots[kSlotFloats];
    const int64_t count = piece.size(), slot_size = round_up(count, kMaxLanes);
    const Plane given = piece.of(main, decoding.dtype);
    const float* results = slots;
    if (is_plain(decoding) && count == slot_size && is_dense(piece.extent, given)) {
      results = reinterpret_cast<const float*>(given.data);
    } else {
      load_piece(loops_, decoding, piece.extent, given, Combine::kNone, slots, slots);
    }
    const auto find = [&](const Source& source) -> Argument {
      if (source.kind == Source::Kind::kConstant) return {program_.constants[source.index].data(), true};
      return {source.kind == Source::Kind::kMain ? results : slots + source.index * slot_size, false};
    };
    const auto plane = [&](const View& view) { return piece.of(block.plane(view), view.dtype); };

    for (const Operation& operation : program_.operations) {
      const auto& [a, b, c] = operation.arguments;
      const Argument arguments[] = {find(a), find(b), find(c)};
      float* to = slots + operation.slot * slot_size;
      if (operation.kind == Operation::Kind::kApply) {
        loops_.apply(operation.fn, arguments, operation.alpha, operation.beta, to, count);
      } else if (operation.kind == Operation::Kind::kSilu) {
        loops_.silu(arguments[0].values, to, count);
      } else {
        load_piece(loops_, operation.decoding, piece.extent, plane(call.inputs[operation.input]),
                   operation.combine, arguments[0].values, to);
      }
    }
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      store_piece(loops_, program_.encodings[i], piece.extent, find(program_.results[i]).values,
                  plane(call.outputs[i]));
    }
  });
}

}  // namespace octavo::cpu
