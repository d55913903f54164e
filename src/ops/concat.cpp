// Concat.
#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void reference_concat(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const int axis = resolve_axis(attributes.integer("axis"), outputs[0].rank());
  View part = view_of(outputs[0]);
  for (const Tensor& input : inputs) {
    if (input.size() == 0) continue;
    part.shape = input.shape();
    copy(view_of(input), part);
    part.data = static_cast<char*>(part.data) + part.shape[axis] * part.strides[axis] * size_of(part.dtype);
  }
}

void infer_concat(Inference& node) {
  const Value& first = *node.inputs[0];
  const int joined = resolve_axis(node.attributes.integer("axis"), first.rank());
  Shape shape = first.shape;
  for (const Value* input : std::span(node.inputs).subspan(1)) {
    if (!input) invalid("one of its inputs is missing");
    require_type(*input, first.dtype);
    require_rank(*input, first.rank(), first.rank());
    for (int axis = 0; axis < first.rank(); ++axis) {
      shape[axis] = axis == joined ? shape[axis] + input->shape[axis]
                                   : agree(shape[axis], input->shape[axis], node.assumptions,
                                           fmt::format("its inputs to have one size along axis {}", axis));
    }
  }
  set_output(node, first.dtype, shape);
  move_symbolic(node, reference_concat, node.inputs.size());
}

}  // namespace

void define_concat(Catalog& catalog) {
  catalog.push_back({{"Concat", 1, kAnyNumber, QuantRole::kMoves, infer_concat, reference_concat}, "axis"});
}

}  // namespace octavo
