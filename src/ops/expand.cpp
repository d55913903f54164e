// Expand, and Tile, which is an Expand between two Reshapes.
#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void reference_expand(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  copy(broadcast_view(inputs[0], outputs[0].shape()), view_of(outputs[0]));
}

void infer_expand(Inference& node) {
  const Value& input = *node.inputs[0];
  set_output(node, input.dtype, broadcast(input.shape, required_sizes(*node.inputs[1]), node.assumptions));
  move_symbolic(node, reference_expand);
}

void import_tile(Import& node) {
  const ValueId input = node.input(0);
  const Value repeats = node.value(node.input(1));
  const Shape counts = required_sizes(repeats);
  if (counts.size() != node.value(input).shape.size())
    invalid(describe(repeats) + " must have a count for each axis");

  // Each repeated axis gets a new one before it, along which the data is stretched.
  Extents added;
  std::vector<ValueId> stretch;
  const ValueId one = node.integers("one", {1});
  for (int64_t axis = 0; axis < static_cast<int64_t>(counts.size()); ++axis) {
    if (counts[axis] != Dim(1)) {
      added.push_back(static_cast<int64_t>(stretch.size()));
      stretch.push_back(node.step("Gather", {node.input(1), node.integers("axis", {axis})}));
    }
    stretch.push_back(one);
  }
  if (added.empty()) {
    node.finish("Identity", {input}, node.attributes);
    return;
  }
  const ValueId apart = node.step("Unsqueeze", {input, node.integers("axes", added)});
  const ValueId sizes = node.step("Concat", stretch, {{{"axis", int64_t{0}}}});
  const ValueId stretched = node.main_step("Expand", {apart, sizes}, node.attributes);
  const ValueId joined = node.step("Mul", {node.step("Shape", {input}), node.input(1)});
  node.finish("Reshape", {stretched, joined}, {{{"allowzero", int64_t{1}}}});
}

}  // namespace

void define_expansions(Catalog& catalog) {
  catalog.push_back({{"Expand", 2, 2, QuantRole::kMoves, infer_expand, reference_expand}});
  catalog.push_back(spelled_out("Tile", 2, import_tile));
}

}  // namespace octavo
