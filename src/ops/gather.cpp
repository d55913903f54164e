// Gather, GatherElements and GatherND.
#include "ops/import.h"
#include "ops/indexing.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void reference_gather(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const int axis = resolve_axis(attributes.integer("axis", 0), inputs[0].rank());
  const Lanes lanes = lanes_of(inputs[0].shape(), axis, axis + 1);
  const Extents indices = to_integers(inputs[1]);
  Selection selection{{}, lanes.inner};
  for (int64_t outer = 0; outer < lanes.outer; ++outer)
    for (const int64_t index : indices)
      selection.starts.push_back(lanes.at(outer, checked_position(index, lanes.length), 0));
  gather_runs(selection, inputs[0], outputs[0]);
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
  gather_runs(select_elements(attributes, inputs), inputs[0], outputs[0]);
}

void infer_elements(Inference& node) {
  check_element_indices(node);
  set_output(node, node.inputs[0]->dtype, node.inputs[1]->shape);
  move_symbolic(node, reference_elements);
}

void reference_blocks(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  gather_runs(select_blocks(attributes, inputs), inputs[0], outputs[0]);
}

void infer_blocks(Inference& node) {
  set_output(node, node.inputs[0]->dtype, selected_shape(node));
  move_symbolic(node, reference_blocks);
}

void import_blocks(Import& node) {
  widen_tuples(node);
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
          {{"GatherND", 2, 2, kMoves, infer_blocks, reference_blocks, import_blocks}, "batch_dims"},
      });
}

}  // namespace octavo
