// Transpose, and DepthToSpace and SpaceToDepth, which are a Transpose between two Reshapes.
#include "ops/arithmetic.h"
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

Extents permutation_of(const Attributes& attributes, int rank) {
  Extents reversed(rank);
  for (int axis = 0; axis < rank; ++axis) reversed[axis] = rank - 1 - axis;
  Extents order = attributes.integers("perm", reversed);
  if (!std::ranges::is_permutation(order, reversed)) {
    invalid(fmt::format("perm is not an order of its input's {} axes", rank));
  }
  return order;
}

void reference_transpose(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  store(transposed(inputs[0], permutation_of(attributes, inputs[0].rank())), outputs[0]);
}

void infer_transpose(Inference& node) {
  const Value& input = *node.inputs[0];
  Shape shape;
  for (const int64_t axis : permutation_of(node.attributes, input.rank())) shape.push_back(input.shape[axis]);
  set_output(node, input.dtype, shape);
  move_symbolic(node, reference_transpose);
}

// Spells out the default, so that rewrites find `perm` on every Transpose.
void import_transpose(Import& node) {
  const int rank = node.value(node.input(0)).rank();
  if (rank == 0) {
    node.finish("Identity", node.inputs);
    return;
  }
  node.attributes.values["perm"] = permutation_of(node.attributes, rank);
  node.keep();
}

// Sizes as vectors of one element. Those that are not free fold into constants as they are made.
struct Blocks {
  Import& node;
  bool channels_first;  // The CRD order.
  ValueId batch, block, channels, height, width;

  ValueId times_block(ValueId size) const { return node.step("Mul", {size, block}); }
  ValueId over_block(ValueId size) const { return node.step("Div", {size, block}); }

  void regroup(std::vector<ValueId> split, const Extents& order, std::vector<ValueId> joined) const {
    const Attributes first_axis{{{"axis", int64_t{0}}}};
    const ValueId apart =
        node.step("Reshape", {node.input(0), node.step("Concat", std::move(split), first_axis)});
    node.attributes.values["perm"] = order;
    const ValueId moved = node.main_step("Transpose", {apart}, node.attributes);
    node.finish("Reshape", {moved, node.step("Concat", std::move(joined), first_axis)});
  }
};

Blocks blocks_of(Import& node) {
  require_rank(node.value(node.input(0)), 4, 4);
  const int64_t block = node.take_integer("blocksize", 0);
  if (block < 1 || block > 1 << 15) invalid(fmt::format("its blocksize is {}", block));
  const std::string mode = node.take_text("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") invalid("there is no mode " + quote(mode));
  const auto size = [&](int axis) { return size_along(node, node.input(0), axis); };
  // A 0 tells Reshape to keep the batch.
  return {node,    mode == "CRD", node.integers("batch", {0}), node.integers("blocksize", {block}), size(1),
          size(2), size(3)};
}

void import_depth_to_space(Import& node) {
  const Blocks b = blocks_of(node);
  const ValueId channels = b.over_block(b.over_block(b.channels));
  const std::vector joined{b.batch, channels, b.times_block(b.height), b.times_block(b.width)};
  if (b.channels_first) {
    b.regroup({b.batch, channels, b.block, b.block, b.height, b.width}, {0, 1, 4, 2, 5, 3}, joined);
  } else {
    b.regroup({b.batch, b.block, b.block, channels, b.height, b.width}, {0, 3, 4, 1, 5, 2}, joined);
  }
}

void import_space_to_depth(Import& node) {
  const Blocks b = blocks_of(node);
  const ValueId height = b.over_block(b.height);
  const ValueId width = b.over_block(b.width);
  b.regroup({b.batch, b.channels, height, b.block, width, b.block},
            b.channels_first ? Extents{0, 1, 3, 5, 2, 4} : Extents{0, 3, 5, 1, 2, 4},
            {b.batch, b.times_block(b.times_block(b.channels)), height, width});
}

}  // namespace

void define_transposes(Catalog& catalog) {
  catalog.push_back(
      {{"Transpose", 1, 1, QuantRole::kMoves, infer_transpose, reference_transpose, import_transpose},
       "perm"});
  catalog.push_back(spelled_out("DepthToSpace", 1, import_depth_to_space));
  catalog.push_back(spelled_out("SpaceToDepth", 1, import_space_to_depth));
}

}  // namespace octavo
