#include "ops/rules.h"

#include <cmath>
#include <numeric>

#include "graph/found.h"
#include "graph/inference.h"

namespace octavo {
namespace {

// Constants come first, then single free dimensions, then the shorter expression.
size_t complexity(const Dim& size) {
  if (size.is_constant()) return 0;
  return size.symbol_name() ? 1 : 2 + size.text().size();
}

// A size that the data decides may turn out to be 1, and then stretches.
Dim common_size(const Dim& a, const Dim& b, std::vector<Assumption>& assumptions, const std::string& what) {
  const bool a_stretches = is_from_data(a), b_stretches = is_from_data(b);
  if (!a_stretches && !b_stretches) return agree(a, b, assumptions, what);
  Dim common = !a_stretches ? a : !b_stretches ? b : stretched_size(a, b);
  for (const Dim& size : {a, b})
    if (size != common) assumptions.push_back({(size - 1) * (size - common), what});
  return common;
}

}  // namespace

void invalid(const std::string& cause) {
  refuse(cause, "export the model again, and check it with onnx.checker");
}

void unsupported(const std::string& form) {
  refuse("Octavo does not support " + form, "export the model without it; docs/operators.md lists what runs");
}

std::string describe(const Value& value) {
  return fmt::format("{} ({} {})", quote(value.name), name_of(value.dtype),
                     printable(shape_text(value.shape)));
}

const Value* optional_input(const Inference& node, size_t index) {
  return index < node.inputs.size() ? node.inputs[index] : nullptr;
}

const Value* optional_input(const Graph& graph, const Node& node, size_t index) {
  return node.input(index) == kNone ? nullptr : &graph.value(node.input(index));
}

void set_output(Inference& node, DType dtype, Shape shape) {
  node.outputs[0].dtype = dtype;
  node.outputs[0].shape = std::move(shape);
}

void require_float(const Value& value) {
  if (!is_float(value.dtype)) invalid(describe(value) + " must have a float type");
}

void require_number(const Value& value) {
  if (value.dtype == DType::kBool) invalid(describe(value) + " must hold numbers");
}

void require_type(const Value& value, DType dtype) {
  if (value.dtype != dtype) invalid(fmt::format("{} must be {}", describe(value), name_of(dtype)));
}

void require_rank(const Value& value, int lowest, int highest) {
  if (value.rank() < lowest) invalid(fmt::format("{} needs at least {} axes", describe(value), lowest));
  if (value.rank() > highest) invalid(fmt::format("{} may have at most {} axes", describe(value), highest));
}

void require_scalar(const Value& value) {
  if (product(value.shape) != Dim(1)) invalid(describe(value) + " must have one element");
}

int resolve_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) invalid(fmt::format("there is no axis {} among {} axes", axis, rank));
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> resolve_axes(const Extents& axes, int rank) {
  std::vector<int> resolved;
  for (const int64_t given : axes) {
    const int axis = resolve_axis(given, rank);
    if (std::ranges::count(resolved, axis) > 0) invalid(fmt::format("axis {} is listed twice", axis));
    resolved.push_back(axis);
  }
  return resolved;
}

Dim agree(const Dim& a, const Dim& b, std::vector<Assumption>& assumptions, const std::string& what) {
  if (a == b) return a;
  const Dim difference = a - b;
  if (difference.is_constant()) {
    invalid(fmt::format("it needs {}, but {} is not {}", what, printable(a.text()), printable(b.text())));
  }
  assumptions.push_back({difference, what});
  return complexity(b) < complexity(a) ? b : a;
}

void assume_not_negative(const Dim& size, std::vector<Assumption>& assumptions, const std::string& what) {
  if (size.never_negative()) return;
  if (size.is_constant()) invalid("it needs " + what);
  assumptions.push_back({min_of(size, Dim(0)), what});
}

Shape broadcast(const Shape& a, const Shape& b, std::vector<Assumption>& assumptions) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    const Dim left = back <= a.size() ? a[a.size() - back] : Dim(1);
    const Dim right = back <= b.size() ? b[b.size() - back] : Dim(1);
    Dim& size = result[result.size() - back];
    if (left == right || right == Dim(1)) {
      size = left;
    } else if (left == Dim(1)) {
      size = right;
    } else {
      size = common_size(left, right, assumptions,
                         fmt::format("its inputs to have one size along axis {}", result.size() - back));
    }
  }
  return result;
}

void require_broadcasts_to(const Value& value, const Shape& shape, std::vector<Assumption>& assumptions) {
  require_rank(value, 0, static_cast<int>(shape.size()));
  const size_t skipped = shape.size() - value.shape.size();
  for (size_t axis = 0; axis < value.shape.size(); ++axis) {
    if (value.shape[axis] == Dim(1)) continue;
    agree(value.shape[axis], shape[skipped + axis], assumptions,
          fmt::format("{} to broadcast to {}", describe(value), printable(shape_text(shape))));
  }
}

void require_vector(const Value& value, const Dim& length, std::vector<Assumption>& assumptions) {
  require_rank(value, 1, 1);
  agree(value.shape[0], length, assumptions, quote(value.name) + " to have one element for each channel");
}

bool fits_symbolic(const Shape& shape) {
  const Dim count = product(shape);
  return is_constant(shape) && count.value() >= 0 && count.value() <= kMaxSymbolic;
}

std::optional<Shape> known_elements(const Value& value) {
  if (std::ranges::count(value.shape, Dim(0)) > 0 && is_constant(value.shape)) return Shape();
  if (!value.constant) return value.symbolic;
  if (value.constant.size() > kMaxSymbolic) return {};
  if (is_float(value.dtype)) {
    const Tensor wide = cast(value.constant, DType::kFloat64);
    for (const double element : wide.values<double>()) {
      if (element != std::floor(element) || std::abs(element) > kMaxExtent) return {};
    }
  }
  return to_shape(to_integers(value.constant));
}

Shape required_elements(const Value& value) {
  if (value.dtype != DType::kInt32) require_type(value, DType::kInt64);
  require_rank(value, 0, 1);
  std::optional<Shape> elements = known_elements(value);
  if (elements) return *elements;
  if (value.constant) invalid(describe(value) + " has too many elements");
  throw KnownTooLate(describe(value) + " decides a shape, but is known only at run time");
}

Shape required_sizes(const Value& value) {
  Shape sizes = required_elements(value);
  for (const Dim& size : sizes) {
    if (size.is_constant() && (size.value() < 0 || size.value() > kMaxExtent)) {
      invalid(fmt::format("{} holds the size {}", describe(value), size.value()));
    }
  }
  return sizes;
}

Extents required_integers(const Value& value) {
  const Shape elements = required_elements(value);
  if (!is_constant(elements)) throw KnownTooLate(describe(value) + " holds a free size");
  return evaluate(elements);
}

Tensor known_tensor(const Value& value) {
  if (value.constant || !value.symbolic || !is_constant(*value.symbolic)) return value.constant;
  return integer_tensor(evaluate(value.shape), evaluate(*value.symbolic), value.dtype);
}

std::vector<Shape> symbolic_operands(const Inference& node) {
  const Shape& shape = node.outputs[0].shape;
  if (std::ranges::none_of(node.inputs, [](const Value* input) { return input->symbolic.has_value(); }) ||
      !fits_symbolic(shape)) {
    return {};
  }
  const size_t count = product(shape).value();
  std::vector<Shape> operands;
  for (const Value* input : node.inputs) {
    const std::optional<Shape> elements = known_elements(*input);
    if (!elements || (elements->size() != count && elements->size() != 1)) return {};
    operands.push_back(elements->size() == count ? *elements : Shape(count, elements->front()));
  }
  return operands;
}

void move_symbolic(Inference& node, Reference reference, size_t data_inputs) {
  Value& output = node.outputs[0];
  const auto data = std::span(node.inputs).first(data_inputs);
  if (std::ranges::none_of(data, [](const Value* input) { return input->symbolic.has_value(); })) return;
  if (!fits_symbolic(output.shape)) return;

  Shape pool;
  std::vector<Tensor> inputs;
  for (const Value* input : data) {
    const std::optional<Shape> elements = known_elements(*input);
    if (!elements) return;
    Extents positions(elements->size());
    std::iota(positions.begin(), positions.end(), static_cast<int64_t>(pool.size()));
    inputs.push_back(integer_tensor(evaluate(input->shape), positions));
    pool.insert(pool.end(), elements->begin(), elements->end());
  }
  for (const Value* input : std::span(node.inputs).subspan(data_inputs)) {
    inputs.push_back(input ? known_tensor(*input) : Tensor());
    if (input && !inputs.back()) return;
  }
  Tensor landed(DType::kInt64, evaluate(output.shape));
  if (landed.size() > 0) reference(node.attributes, inputs, {&landed, 1});
  output.symbolic.emplace();
  for (const int64_t position : landed.values<int64_t>()) output.symbolic->push_back(pool[position]);
}

bool computes_in_float(const Graph& graph, const Node& node) {
  const auto fits = [&](ValueId id) {
    if (id == kNone) return true;
    const DType dtype = graph.value(id).dtype;
    return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBool;
  };
  return std::ranges::all_of(node.inputs, fits) && fits(node.output());
}

void infer_along_axis(Inference& node) {
  const Value& input = *node.inputs[0];
  require_float(input);
  resolve_axis(node.attributes.integer("axis", -1), input.rank());
  set_output(node, input.dtype, input.shape);
}

}  // namespace octavo
