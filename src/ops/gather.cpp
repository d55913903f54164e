// Operators that follow indices: Gather, GatherElements, GatherND and ScatterND.
#include <utility>

#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// A negative index counts from the end.
int64_t checked_position(int64_t index, int64_t length) {
  if (index < -length || index >= length) {
    refuse(fmt::format("the index {} is outside an axis of size {}", index, length),
           fmt::format("keep the indices below {}", length));
  }
  return index < 0 ? index + length : index;
}

// Fills a tensor from its start with runs of another's elements.
class Collector {
 public:
  Collector(const Tensor& from, const Tensor& to)
      : width_(size_of(from.dtype())),
        from_(static_cast<const char*>(from.data())),
        to_(static_cast<char*>(to.data())) {}

  void take(int64_t first, int64_t count) { to_ = std::copy_n(from_ + first * width_, count * width_, to_); }

 private:
  size_t width_;
  const char* from_;
  char* to_;
};

// The axis that the indices run along.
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

void reference_gather(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const int axis = resolve_axis(attributes.integer("axis", 0), inputs[0].rank());
  const Lanes lanes = lanes_of(inputs[0].shape(), axis, axis + 1);
  const Extents indices = to_integers(inputs[1]);
  Collector result(inputs[0], outputs[0]);
  for (int64_t outer = 0; outer < lanes.outer; ++outer) {
    for (const int64_t index : indices)
      result.take(lanes.at(outer, checked_position(index, lanes.length), 0), lanes.inner);
  }
}

void infer_gather(Inference& node) {
  const int axis = indexed_axis(node);
  const Shape& indices = node.inputs[1]->shape;
  Shape shape = node.inputs[0]->shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  set_output(node, node.inputs[0]->dtype, shape);
  move_symbolic(node, reference_gather);
}

void reference_elements(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const int axis = resolve_axis(attributes.integer("axis", 0), inputs[0].rank());
  Extents strides = dense_strides(inputs[0].shape());
  const int64_t stride = std::exchange(strides[axis], 0);
  Collector result(inputs[0], outputs[0]);
  Extents at(strides.size(), 0);
  for (const int64_t index : to_integers(inputs[1])) {
    result.take(offset_of(at, strides) + checked_position(index, inputs[0].shape()[axis]) * stride, 1);
    next_index(at, inputs[1].shape());
  }
}

void infer_elements(Inference& node) {
  const int indexed = indexed_axis(node);
  const Value& data = *node.inputs[0];
  const Value& indices = *node.inputs[1];
  require_rank(indices, data.rank(), data.rank());
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axis == indexed) continue;
    assume_not_negative(data.shape[axis] - indices.shape[axis], node.assumptions,
                        fmt::format("its indices to be no longer than its data along axis {}", axis));
  }
  set_output(node, data.dtype, indices.shape);
  move_symbolic(node, reference_elements);
}

// The last axis of the indices holds tuples, each of which selects a block of the data. Their shape, as one.
Shape selected_shape(Inference& node) {
  const Value& data = *node.inputs[0];
  const Value& indices = *node.inputs[1];
  require_type(indices, DType::kInt64);
  require_rank(indices, 1, kAnyNumber);
  const int64_t shared = node.attributes.integer("batch_dims", 0);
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

// Calls visit(first, count) with the elements of the data that each tuple selects.
template <class Visit>
void for_each_block(const Attributes& attributes, Inputs inputs, Visit visit) {
  const Extents& shape = inputs[0].shape();
  const auto shared = static_cast<int>(attributes.integer("batch_dims", 0));
  const auto depth = static_cast<int>(inputs[1].shape().back());
  const Lanes lanes = lanes_of(shape, shared, shared + depth);
  const Extents indices = to_integers(inputs[1]);
  for (int64_t at = 0; at < std::ssize(indices); at += depth) {
    int64_t position = 0;
    for (int i = 0; i < depth; ++i)
      position = position * shape[shared + i] + checked_position(indices[at + i], shape[shared + i]);
    visit(lanes.at(at / (std::ssize(indices) / lanes.outer), position, 0), lanes.inner);
  }
}

void reference_blocks(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  Collector result(inputs[0], outputs[0]);
  for_each_block(attributes, inputs, [&](int64_t first, int64_t count) { result.take(first, count); });
}

void infer_blocks(Inference& node) {
  set_output(node, node.inputs[0]->dtype, selected_shape(node));
  move_symbolic(node, reference_blocks);
}

using Combine = double (*)(double, double);

// Null if an update replaces what was there.
Combine reduction_of(const Attributes& attributes) {
  const std::string name = attributes.text("reduction", "none");
  if (name == "add") return [](double a, double b) { return a + b; };
  if (name == "mul") return [](double a, double b) { return a * b; };
  if (name == "min") return [](double a, double b) { return std::min(a, b); };
  if (name == "max") return [](double a, double b) { return std::max(a, b); };
  if (name != "none") unsupported("a ScatterND with the reduction " + quote(name));
  return nullptr;
}

void reference_scatter(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  int64_t next = 0;
  if (const Combine combine = reduction_of(attributes)) {
    std::vector<double> y = to_doubles(inputs[0]);
    const std::vector<double> updates = to_doubles(inputs[2]);
    for_each_block(attributes, inputs, [&](int64_t first, int64_t count) {
      for (double& element : std::span(y).subspan(first, count)) element = combine(element, updates[next++]);
    });
    store(std::move(y), outputs[0]);
    return;
  }
  store(inputs[0], outputs[0]);
  const size_t width = size_of(inputs[0].dtype());
  for_each_block(attributes, inputs, [&](int64_t first, int64_t count) {
    std::copy_n(static_cast<const char*>(inputs[2].data()) + next * width, count * width,
                static_cast<char*>(outputs[0].data()) + first * width);
    next += count;
  });
}

void infer_scatter(Inference& node) {
  const Value& data = *node.inputs[0];
  const Value& updates = *node.inputs[2];
  const Shape selected = selected_shape(node);
  reduction_of(node.attributes);
  require_type(updates, data.dtype);
  require_rank(updates, static_cast<int>(selected.size()), static_cast<int>(selected.size()));
  for (size_t axis = 0; axis < selected.size(); ++axis)
    agree(updates.shape[axis], selected[axis], node.assumptions,
          "an update for each element that it selects");
  set_output(node, data.dtype, data.shape);
}

// Only later opsets let these two take INT32.
void import_tuples(Import& node) {
  if (node.value(node.input(1)).dtype == DType::kInt32)
    node.inputs[1] = node.cast_to(node.input(1), DType::kInt64);
  node.keep();
}

}  // namespace

void define_gather(Catalog& catalog) {
  using enum QuantRole;
  catalog.insert(
      catalog.end(),
      {
          {{"Gather", 2, 2, kMoves, infer_gather, reference_gather}, "axis"},
          {{"GatherElements", 2, 2, kMoves, infer_elements, reference_elements}, "axis"},
          {{"GatherND", 2, 2, kMoves, infer_blocks, reference_blocks, import_tuples}, "batch_dims"},
          {{"ScatterND", 3, 3, kFloat, infer_scatter, reference_scatter, import_tuples}, "reduction"},
      });
}

}  // namespace octavo
