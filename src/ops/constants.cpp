// Operators that make a tensor from no data: Constant, ConstantOfShape, Range, Shape and Size.
#include <cmath>

#include "graph/inference.h"
#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/late.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void import_constant(Import& node) {
  const Attributes& attributes = node.attributes;
  if (attributes.values.size() != 1) invalid("it must have exactly one attribute");
  if (attributes.has("value_float")) {
    node.finish(float_tensor({}, {attributes.real("value_float", 0)}));
  } else if (attributes.has("value_int")) {
    node.finish(integer_tensor({}, {attributes.integer("value_int")}));
  } else if (attributes.has("value_floats")) {
    const std::vector<float> values = attributes.reals("value_floats");
    node.finish(float_tensor({static_cast<int64_t>(values.size())}, values));
  } else if (attributes.has("value_ints")) {
    const Extents values = attributes.integers("value_ints");
    node.finish(integer_tensor({static_cast<int64_t>(values.size())}, values));
  } else if (attributes.has("value") || attributes.has("sparse_value")) {
    node.finish(attributes.tensor(attributes.values.begin()->first));
  } else {
    unsupported("a Constant with " + quote(attributes.values.begin()->first));
  }
}

Tensor constant_fill_of(const Attributes& attributes) {
  const Tensor fill = attributes.has("value") ? attributes.tensor("value") : Tensor(DType::kFloat32, {});
  if (fill.size() != 1) invalid("its value must have one element");
  return fill.reshaped({});
}

void infer_filled(Inference& node) {
  set_output(node, constant_fill_of(node.attributes).dtype(), required_sizes(*node.inputs[0]));
}

void infer_late_filled(Inference& node) {
  Shape shape;
  for (const std::optional<Dim>& size : partly_known_integers(node, 0))
    shape.push_back(size && size->never_negative() ? *size : node.found_size());
  set_output(node, constant_fill_of(node.attributes).dtype(), shape);
}

void reference_filled(const Attributes& attributes, Inputs /*inputs*/, Outputs outputs) {
  const Tensor fill = constant_fill_of(attributes);
  copy(broadcast_view(fill, outputs[0].shape()), view_of(outputs[0]));
}

Dim range_length(const Inference& node) {
  const Tensor delta = known_tensor(*node.inputs[2]);
  if (!delta) throw KnownTooLate("its step is free");
  const double step = to_doubles(delta)[0];
  if (step == 0) invalid("it has a step of 0");
  if (node.inputs[0]->constant && node.inputs[1]->constant) {
    const double distance = to_doubles(node.inputs[1]->constant)[0] - to_doubles(node.inputs[0]->constant)[0];
    // A float quotient is rounded to FP32 first, or 0.1 would fit into 1 a little more than 10 times.
    const double steps =
        delta.dtype() == DType::kFloat32 ? static_cast<float>(distance / step) : distance / step;
    if (std::isnan(steps) || steps > kMaxExtent) invalid("its result would be too long");
    return static_cast<int64_t>(std::ceil(std::max(steps, 0.0)));
  }
  const std::optional<Shape> start = known_elements(*node.inputs[0]);
  const std::optional<Shape> limit = known_elements(*node.inputs[1]);
  if (!start || !limit || step != std::floor(step) || std::abs(step) > kMaxExtent) {
    throw KnownTooLate("its length is known only at run time");
  }
  const Dim distance = step > 0 ? limit->front() - start->front() : start->front() - limit->front();
  const auto stride = static_cast<int64_t>(std::abs(step));
  return floor_div(max_of(distance, Dim(0)) + (stride - 1), Dim(stride));
}

void check_range_types(const Inference& node) {
  for (const Value* input : node.inputs) {
    require_number(*input);
    require_type(*input, node.inputs[0]->dtype);
    require_scalar(*input);
  }
}

void infer_range(Inference& node) {
  check_range_types(node);
  set_output(node, node.inputs[0]->dtype, {range_length(node)});
}

void infer_late_range(Inference& node) {
  check_range_types(node);
  set_output(node, node.inputs[0]->dtype, {node.found_size()});
}

void reference_range(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  const double start = to_doubles(inputs[0])[0];
  const double step = to_doubles(inputs[2])[0];
  std::vector<double> y(outputs[0].size());
  for (size_t i = 0; i < y.size(); ++i) y[i] = start + static_cast<double>(i) * step;
  store(std::move(y), outputs[0]);
}

// FP16 came after kOpset.
void import_range(Import& node) {
  node.take_integer("stash_type", 1);
  if (node.value(node.input(0)).dtype != DType::kFloat16) return node.keep();
  for (size_t index = 0; index < 3; ++index)
    node.set_input(index, node.cast_to(node.input(index), DType::kFloat32));
  node.finish("Cast", {node.main_step("Range", node.inputs, node.attributes)},
              {{{"to", static_cast<int64_t>(DType::kFloat16)}}});
}

Shape selected_sizes(const Attributes& attributes, const Shape& shape) {
  const auto rank = static_cast<int64_t>(shape.size());
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(attributes.integer("start", 0));
  return {shape.begin() + start, shape.begin() + std::max(start, position(attributes.integer("end", rank)))};
}

void infer_shape(Inference& node) {
  const Shape sizes = selected_sizes(node.attributes, node.inputs[0]->shape);
  set_output(node, DType::kInt64, {static_cast<int64_t>(sizes.size())});
  node.outputs[0].symbolic = sizes;
}

void reference_shape(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Extents sizes = evaluate(selected_sizes(attributes, to_shape(inputs[0].shape())));
  std::ranges::copy(sizes, outputs[0].values<int64_t>().begin());
}

void import_size(Import& node) {
  node.finish("ReduceProd", {node.step("Shape", node.inputs)}, {{{"keepdims", int64_t{0}}}});
}

}  // namespace

void define_constants(Catalog& catalog) {
  catalog.insert(
      catalog.end(),
      {
          spelled_out("Constant", 0, import_constant),
          with_late_form(
              {{"ConstantOfShape", 1, 1, QuantRole::kFloat, infer_filled, reference_filled}, "value"}, {0},
              infer_late_filled),
          with_late_form({{"Range", 3, 3, QuantRole::kFloat, infer_range, reference_range, import_range}},
                         {0, 1, 2}, infer_late_range),
          {{"Shape", 1, 1, QuantRole::kFloat, infer_shape, reference_shape}, "end start"},
          spelled_out("Size", 1, import_size),
      });
}

}  // namespace octavo
