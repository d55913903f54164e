#include "ops/indexing.h"

#include <cstring>
#include <utility>

#include "ops/import.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// A copy of a size that the compiler knows is one move, and not a call.
template <size_t kBytes>
void move_runs_of(const Extents& starts, size_t bytes, size_t width, char* data, char* packed, bool gathers) {
  for (const int64_t start : starts) {
    char* run = data + start * width;
    std::memcpy(gathers ? packed : run, gathers ? run : packed, kBytes > 0 ? kBytes : bytes);
    packed += bytes;
  }
}

void move_runs(const Selection& selection, const Tensor& data, const Tensor& packed, bool gathers) {
  if (packed.size() == 0) return;
  const size_t width = size_of(data.dtype()), bytes = selection.length * width;
  const auto move = bytes == 4 ? move_runs_of<4> : bytes == 8 ? move_runs_of<8> : move_runs_of<0>;
  move(selection.starts, bytes, width, static_cast<char*>(data.data()), static_cast<char*>(packed.data()),
       gathers);
}

}  // namespace

int64_t checked_position(int64_t index, int64_t length) {
  if (index < -length || index >= length) {
    refuse(fmt::format("the index {} is outside an axis of size {}", index, length),
           fmt::format("keep the indices below {}", length));
  }
  return index < 0 ? index + length : index;
}

int indexed_axis(Inference& node) {
  const Value& data = *node.inputs[0];
  const Value& indices = *node.inputs[1];
  if (indices.dtype != DType::kInt32) require_type(indices, DType::kInt64);
  const int axis = resolve_axis(node.attributes.integer("axis", 0), data.rank());
  int64_t needed = 0;
  for (const int64_t index : to_integers(indices.constant)) {
    checked_position(index, data.shape[axis].is_constant() ? data.shape[axis].value() : kMaxExtent);
    needed = std::max(needed, index < 0 ? -index : index + 1);
  }
  if (needed > 0) {
    assume_not_negative(data.shape[axis] - needed, node.assumptions,
                        fmt::format("axis {} of its data to have a size of at least {}", axis, needed));
  }
  return axis;
}

void check_element_indices(Inference& node) {
  const int indexed = indexed_axis(node);
  const Value& data = *node.inputs[0];
  const Value& indices = *node.inputs[1];
  require_rank(indices, data.rank(), data.rank());
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axis == indexed) continue;
    assume_not_negative(data.shape[axis] - indices.shape[axis], node.assumptions,
                        fmt::format("its indices to be no longer than its data along axis {}", axis));
  }
}

Shape selected_shape(Inference& node) {
  const Value& data = *node.inputs[0];
  const Value& indices = *node.inputs[1];
  require_type(indices, DType::kInt64);
  require_rank(indices, 1, kAnyNumber);
  const int64_t shared = node.attributes.integer("batch_dims", 0);
  if (!indices.shape.back().is_constant()) unsupported("a free length of the tuples in " + describe(indices));
  const int64_t depth = indices.shape.back().value();
  if (shared < 0 || shared >= indices.rank() || depth < 1 || shared + depth > data.rank())
    invalid(fmt::format("{} cannot index {} after {} axes", describe(indices), describe(data), shared));
  Shape shape(indices.shape.begin(), indices.shape.end() - 1);
  for (int axis = 0; axis < shared; ++axis) {
    shape[axis] = agree(shape[axis], data.shape[axis], node.assumptions,
                        fmt::format("its inputs to have one size along axis {}", axis));
  }
  shape.insert(shape.end(), data.shape.begin() + shared + depth, data.shape.end());
  return shape;
}

void widen_tuples(Import& node) {
  if (node.value(node.input(1)).dtype == DType::kInt32)
    node.inputs[1] = node.cast_to(node.input(1), DType::kInt64);
}

Selection select_elements(const Attributes& attributes, Inputs inputs) {
  const int axis = resolve_axis(attributes.integer("axis", 0), inputs[0].rank());
  Extents strides = dense_strides(inputs[0].shape()), rows = inputs[1].shape();
  const int64_t stride = std::exchange(strides[axis], 0), size = inputs[0].shape()[axis];
  const int64_t columns = std::exchange(rows.back(), 1);
  Selection selection{to_integers(inputs[1]), 1};
  Extents row(rows.size(), 0);
  for (auto start = selection.starts.begin(); start != selection.starts.end(); next_index(row, rows)) {
    const int64_t first = offset_of(row, strides);
    for (int64_t column = 0; column < columns; ++column, ++start)
      *start = first + column * strides.back() + checked_position(*start, size) * stride;
  }
  return selection;
}

Selection select_blocks(const Attributes& attributes, Inputs inputs) {
  const Extents& shape = inputs[0].shape();
  const auto shared = static_cast<int>(attributes.integer("batch_dims", 0));
  const auto depth = static_cast<int>(inputs[1].shape().back());
  const Lanes lanes = lanes_of(shape, shared, shared + depth);
  const Extents indices = to_integers(inputs[1]);
  Selection selection{{}, lanes.inner};
  for (int64_t at = 0; at < std::ssize(indices); at += depth) {
    int64_t position = 0;
    for (int i = 0; i < depth; ++i)
      position = position * shape[shared + i] + checked_position(indices[at + i], shape[shared + i]);
    selection.starts.push_back(lanes.at(at / (std::ssize(indices) / lanes.outer), position, 0));
  }
  return selection;
}

void gather_runs(const Selection& selection, const Tensor& data, const Tensor& packed) {
  move_runs(selection, data, packed, true);
}

void scatter_runs(const Selection& selection, const Tensor& packed, const Tensor& data) {
  move_runs(selection, data, packed, false);
}

}  // namespace octavo
