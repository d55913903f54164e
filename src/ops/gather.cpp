// Gather.
#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void check_index(int64_t index, int64_t length) {
  if (index < -length || index >= length) {
    refuse(fmt::format("the index {} is outside an axis of size {}", index, length),
           fmt::format("keep the indices below {}", length));
  }
}

void reference_gather(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const int axis = resolve_axis(attributes.integer("axis", 0), inputs[0].rank());
  const Lanes lanes = lanes_of(inputs[0].shape(), axis, axis + 1);
  const Extents indices = to_integers(inputs[1]);
  const size_t width = size_of(inputs[0].dtype());
  const auto* from = static_cast<const char*>(inputs[0].data());
  auto* to = static_cast<char*>(outputs[0].data());
  for (int64_t outer = 0; outer < lanes.outer; ++outer) {
    for (const int64_t index : indices) {
      check_index(index, lanes.length);
      const int64_t position = index < 0 ? index + lanes.length : index;
      to = std::copy_n(from + lanes.at(outer, position, 0) * width, lanes.inner * width, to);
    }
  }
}

void infer_gather(Inference& node) {
  const Value& data = *node.inputs[0];
  const Value& indices = *node.inputs[1];
  if (indices.dtype != DType::kInt32) require_type(indices, DType::kInt64);
  const int axis = resolve_axis(node.attributes.integer("axis", 0), data.rank());
  if (indices.constant && data.shape[axis].is_constant()) {
    for (const int64_t index : to_integers(indices.constant)) check_index(index, data.shape[axis].value());
  }
  Shape shape = data.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  set_output(node, data.dtype, shape);
  move_symbolic(node, reference_gather);
}

}  // namespace

void define_gather(Catalog& catalog) {
  catalog.push_back({{"Gather", 2, 2, QuantRole::kMoves, infer_gather, reference_gather}, "axis"});
}

}  // namespace octavo
