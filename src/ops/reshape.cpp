// Operators that keep the elements and their order: Reshape, Flatten, Squeeze, Unsqueeze and Identity.
#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/late.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void set_shape(Inference& node, Shape shape) {
  set_output(node, node.inputs[0]->dtype, std::move(shape));
  if (fits_symbolic(node.outputs[0].shape) &&
      product(node.outputs[0].shape) == product(node.inputs[0]->shape)) {
    node.outputs[0].symbolic = node.inputs[0]->symbolic;
  }
}

void reference_copy(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  store(inputs[0], outputs[0]);
}

void infer_identity(Inference& node) { set_shape(node, node.inputs[0]->shape); }

void infer_reshape(Inference& node) {
  const Value& input = *node.inputs[0];
  Shape shape = required_elements(*node.inputs[1]);
  const std::string what =
      fmt::format("{} to fit the shape {}", describe(input), printable(shape_text(shape)));
  const bool zero_copies = node.attributes.integer("allowzero", 0) == 0;
  Dim* open = nullptr;
  double magnitude = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dim& size = shape[axis];
    if (size == Dim(0) && zero_copies) {
      if (axis >= input.shape.size()) invalid("it needs " + what);
      size = input.shape[axis];
    } else if (size == Dim(-1) && !open) {
      open = &size;
      size = 1;
    }
    if (size.is_constant()) magnitude *= static_cast<double>(std::max<int64_t>(size.value(), 1));
    if (magnitude > 0x1p60) invalid("it needs " + what);
    if (size.is_constant()) assume_not_negative(size, node.assumptions, what);
  }
  const Dim count = product(input.shape);
  if (open) {
    const Dim rest = product(shape);
    if (rest == Dim(0)) invalid("it needs " + what);
    const std::optional<Dim> quotient = exact_div(count, rest);
    *open = quotient ? *quotient : floor_div(count, rest);
  }
  agree(count, product(shape), node.assumptions, what);
  set_shape(node, shape);
}

void infer_late_reshape(Inference& node) {
  const Value& input = *node.inputs[0];
  Shape shape;
  for (const std::optional<Dim>& size : partly_known_integers(node, 1)) {
    const bool copies = size == Dim(0) && node.attributes.integer("allowzero", 0) == 0;
    if (copies && shape.size() < input.shape.size()) {
      shape.push_back(input.shape[shape.size()]);
    } else {
      shape.push_back(size && size->never_negative() ? *size : node.found_size());
    }
  }
  set_output(node, input.dtype, shape);
}

// For Squeeze and Unsqueeze.
template <int kSign>
void infer_late_axes(Inference& node) {
  const Value& input = *node.inputs[0];
  const int64_t rank = input.rank() + kSign * std::ssize(partly_known_integers(node, 1));
  if (rank < 0) invalid(fmt::format("it lists more axes than {} has", describe(input)));
  set_output(node, input.dtype, found_shape(node, rank));
}

void infer_flatten(Inference& node) {
  const Value& input = *node.inputs[0];
  const int64_t given = node.attributes.integer("axis", 1);
  const auto cut = input.shape.begin() + (given == input.rank() ? given : resolve_axis(given, input.rank()));
  set_shape(node, {product(Shape(input.shape.begin(), cut)), product(Shape(cut, input.shape.end()))});
}

void infer_squeeze(Inference& node) {
  const Value& input = *node.inputs[0];
  const Value* listed = optional_input(node, 1);
  const std::vector<int> axes = resolve_axes(listed ? required_integers(*listed) : Extents(), input.rank());
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const Dim& size = input.shape[axis];
    if (std::ranges::count(axes, axis) > 0) {
      agree(size, 1, node.assumptions, fmt::format("axis {} of its input to have size 1", axis));
    } else if (!axes.empty() || size != Dim(1)) {
      shape.push_back(size);
    }
  }
  set_shape(node, shape);
}

void infer_unsqueeze(Inference& node) {
  const Extents listed = required_integers(*node.inputs[1]);
  Shape shape = node.inputs[0]->shape;
  std::vector<int> axes = resolve_axes(listed, static_cast<int>(shape.size() + listed.size()));
  std::ranges::sort(axes);
  for (const int axis : axes) shape.insert(shape.begin() + axis, Dim(1));
  set_shape(node, shape);
}

void import_axes(Import& node) {
  node.move_to_input("axes", 1);
  node.keep();
}

// The rank may not depend on the batch, so the axes are spelled out: those whose size is always 1.
void import_squeeze(Import& node) {
  if (!node.has_input(1) && !node.attributes.has("axes")) {
    const Shape shape = node.value(node.input(0)).shape;
    Extents axes;
    for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
      if (shape[axis] == Dim(1)) axes.push_back(axis);
    }
    if (axes.empty()) {
      node.finish("Identity", node.inputs, node.attributes);
      return;
    }
    node.attributes.values["axes"] = axes;
  }
  import_axes(node);
}

}  // namespace

void define_reshapes(Catalog& catalog) {
  using enum QuantRole;
  catalog.insert(
      catalog.end(),
      {
          {{"Identity", 1, 1, kMoves, infer_identity, reference_copy}},
          with_late_form({{"Reshape", 2, 2, kMoves, infer_reshape, reference_copy}, "allowzero"}, {1},
                         infer_late_reshape),
          {{"Flatten", 1, 1, kMoves, infer_flatten, reference_copy}, "axis"},
          with_late_form({{"Squeeze", 1, 2, kMoves, infer_squeeze, reference_copy, import_squeeze}}, {1},
                         infer_late_axes<-1>),
          with_late_form({{"Unsqueeze", 2, 2, kMoves, infer_unsqueeze, reference_copy, import_axes}}, {1},
                         infer_late_axes<1>),
      });
}

}  // namespace octavo
