// Expand, and Tile, which is an Expand between two Reshapes.
#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/late.h"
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

void infer_late_expand(Inference& node) {
  Shape shape = node.inputs[0]->shape;
  const PartlyKnown sizes = partly_known_integers(node, 1);
  const size_t rank = std::max(shape.size(), sizes.size());
  shape.insert(shape.begin(), rank - shape.size(), 1);
  const size_t skipped = rank - sizes.size();
  for (size_t axis = skipped; axis < rank; ++axis) {
    const std::optional<Dim>& size = sizes[axis - skipped];
    Dim& own = shape[axis];
    if (size == Dim(1) || size == own || (own.is_constant() && own != Dim(1))) continue;
    own = size && size->never_negative() && own == Dim(1) ? *size : node.found_size();
  }
  set_output(node, node.inputs[0]->dtype, shape);
}

void import_tile(Import& node) {
  const ValueId input = node.input(0);
  const Value repeats = node.value(node.input(1));
  const bool known = known_elements(repeats).has_value();
  const Shape counts = known ? required_sizes(repeats) : Shape(node.value(input).rank(), -1);
  require_type(repeats, DType::kInt64);
  if (repeats.shape != Shape{node.value(input).rank()})
    invalid(describe(repeats) + " must have a count for each axis");

  // Each repeated axis gets a new one before it, along which the data is stretched.
  Extents added;
  std::vector<ValueId> stretch;
  const ValueId one = node.integers("one", {1});
  const PartlyKnown some = partly_known(node.graph(), repeats);
  for (int64_t axis = 0; axis < static_cast<int64_t>(counts.size()); ++axis) {
    if (counts[axis] != Dim(1)) {
      added.push_back(static_cast<int64_t>(stretch.size()));
      const bool fixed = !known && some[axis] && some[axis]->is_constant();
      stretch.push_back(fixed ? node.integers("count", {some[axis]->value()})
                              : node.step("Gather", {node.input(1), node.integers("axis", {axis})}));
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
  // Once the Expand has found the counts, they are sizes like any other.
  const ValueId times =
      known ? node.input(1)
            : node.step("Gather", {node.step("Shape", {stretched}), node.integers("axes", added)});
  const ValueId joined = node.step("Mul", {node.step("Shape", {input}), times});
  node.finish("Reshape", {stretched, joined}, {{{"allowzero", int64_t{1}}}});
}

}  // namespace

void define_expansions(Catalog& catalog) {
  catalog.push_back(with_late_form({{"Expand", 2, 2, QuantRole::kMoves, infer_expand, reference_expand}}, {1},
                                   infer_late_expand));
  catalog.push_back(spelled_out("Tile", 2, import_tile));
}

}  // namespace octavo
