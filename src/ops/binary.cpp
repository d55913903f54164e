// Element-wise operators of several tensors that broadcast: arithmetic, comparisons, logic and Where.
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

struct Binary {
  Fn fn;
  bool swapped = false;  // a > b is b < a.
  bool logical = false;  // On truth values, And is the minimum and Or the maximum.
};

bool compares(Fn fn) { return fn == Fn::kEqual || fn == Fn::kLess || fn == Fn::kLessOrEqual; }

// Sizes stay far from overflow if what they are combined with is no larger than this.
bool is_modest(const Dim& size) {
  return !size.is_constant() || (size.value() >= -kMaxExtent && size.value() <= kMaxExtent);
}

std::optional<Dim> compare_sizes(Fn fn, const Dim& a, const Dim& b, Inference& node) {
  const bool less = (b - a - 1).never_negative();
  const bool greater = (a - b - 1).never_negative();
  if (fn == Fn::kEqual && (a == b || less || greater)) return Dim(a == b ? 1 : 0);
  if (fn == Fn::kEqual && b == Dim(-1)) {
    // PyTorch asks this of each size that it expands to, and one such as height - 2 has no sign to be seen.
    assume_not_negative(a, node.assumptions, "the size that it compares with -1 not to be negative");
    return Dim(0);
  }
  if (fn == Fn::kLess && (less || (a - b).never_negative())) return Dim(less ? 1 : 0);
  if (fn == Fn::kLessOrEqual && (greater || (b - a).never_negative())) return Dim(greater ? 0 : 1);
  return {};
}

std::optional<Dim> divide_sizes(const Dim& a, const Dim& b, Inference& node) {
  if (b == Dim(0)) return {};
  if (std::optional<Dim> quotient = exact_div(a, b)) return quotient;
  if (is_float(node.outputs[0].dtype)) return {};
  if (a.is_constant() && b.is_constant()) return Dim(a.value() / b.value());
  if (!b.never_negative() || (a.is_constant() && a.value() < 0)) return {};
  // Div cuts towards zero, which is the floor only from there up.
  assume_not_negative(a, node.assumptions, "the size that it divides not to be negative");
  return floor_div(a, b);
}

std::optional<Dim> combine_sizes(Fn fn, const Dim& a, const Dim& b, Inference& node) {
  if (!is_modest(a) || !is_modest(b)) return {};
  if (compares(fn)) return compare_sizes(fn, a, b, node);
  if (fn == Fn::kAdd) return a + b;
  if (fn == Fn::kSub) return a - b;
  if (fn == Fn::kMul) return a * b;
  if (fn == Fn::kDiv) return divide_sizes(a, b, node);
  if (fn == Fn::kMin) return min_of(a, b);
  if (fn == Fn::kMax) return max_of(a, b);
  return {};
}

void infer_binary(Inference& node, Binary op) {
  if (node.inputs.size() != 2) unsupported("more than two inputs here");
  const Value& a = *node.inputs[0];
  const Value& b = *node.inputs[1];
  if (op.logical) {
    require_type(a, DType::kBool);
  } else if (op.fn != Fn::kEqual) {
    require_number(a);
  }
  if (op.fn != Fn::kPow) require_type(b, a.dtype);
  if (op.fn == Fn::kPRelu) {
    require_float(a);
    require_broadcasts_to(b, a.shape, node.assumptions);
    set_output(node, a.dtype, a.shape);
    return;
  }
  set_output(node, compares(op.fn) ? DType::kBool : a.dtype, broadcast(a.shape, b.shape, node.assumptions));

  std::vector<Shape> operands = symbolic_operands(node);
  if (operands.empty()) return;
  if (op.swapped) std::swap(operands[0], operands[1]);
  Shape elements;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    const std::optional<Dim> element = combine_sizes(op.fn, operands[0][i], operands[1][i], node);
    if (!element) return;
    elements.push_back(*element);
  }
  node.outputs[0].symbolic = elements;
}

float combine(Fn fn, float a, float b) { return apply(fn, a, b, 0, 0, 0); }

template <class T>
T order(Fn fn, T a, T b) {
  if (fn == Fn::kMin) return std::min(a, b);
  if (fn == Fn::kMax) return std::max(a, b);
  if (fn == Fn::kEqual) return a == b;
  return fn == Fn::kLess ? a < b : a <= b;
}

double combine(Fn fn, double a, double b) {
  if (fn == Fn::kAdd) return a + b;
  if (fn == Fn::kSub) return a - b;
  if (fn == Fn::kMul) return a * b;
  if (fn == Fn::kDiv) return a / b;
  if (fn == Fn::kPow) return std::pow(a, b);
  if (fn == Fn::kPRelu) return a < 0 ? a * b : a;
  return std::isnan(b) && !compares(fn) ? b : order(fn, a, b);
}

// Integers wrap around.
uint64_t combine(Fn fn, uint64_t a, uint64_t b) {
  if (fn == Fn::kAdd) return a + b;
  if (fn == Fn::kSub) return a - b;
  if (fn == Fn::kMul) return a * b;
  if (fn != Fn::kDiv) return order(fn, a, b);
  if (b == 0) refuse("it divides an integer by zero", "check the model and its inputs");
  return a / b;
}

int64_t combine(Fn fn, int64_t a, int64_t b) {
  if (compares(fn) || fn == Fn::kMin || fn == Fn::kMax) return order(fn, a, b);
  if (fn == Fn::kDiv && b != 0) return b == -1 ? combine(Fn::kMul, a, b) : a / b;
  return static_cast<int64_t>(combine(fn, static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
}

template <class T>
void combine_all(Fn fn, DType dtype, const Tensor& a, const Tensor& b, const Tensor& output) {
  const Tensor left = broadcast_to(cast(a, dtype), output.shape());
  const Tensor right = broadcast_to(cast(b, dtype), output.shape());
  const Tensor result(dtype, output.shape());
  const std::span<T> x = left.values<T>();
  const std::span<T> y = right.values<T>();
  const std::span<T> z = result.values<T>();
  for (size_t i = 0; i < z.size(); ++i) z[i] = combine(fn, x[i], y[i]);
  store(result, output);
}

void reference_binary(Binary op, Inputs inputs, const Tensor& output) {
  const Tensor& a = inputs[op.swapped ? 1 : 0];
  const Tensor& b = inputs[op.swapped ? 0 : 1];
  if (a.dtype() == DType::kFloat32 || a.dtype() == DType::kFloat16) {
    combine_all<float>(op.fn, DType::kFloat32, a, b, output);
  } else if (a.dtype() == DType::kFloat64 || op.fn == Fn::kPow) {
    combine_all<double>(op.fn, DType::kFloat64, a, b, output);
  } else if (a.dtype() == DType::kUInt64) {
    combine_all<uint64_t>(op.fn, DType::kUInt64, a, b, output);
  } else {
    combine_all<int64_t>(op.fn, DType::kInt64, a, b, output);
  }
}

std::optional<Elementwise> elementwise_binary(Binary op, const Graph& graph, const Node& node) {
  if (!computes_in_float(graph, node)) return {};
  return Elementwise{op.fn, op.swapped ? std::vector{node.input(1), node.input(0)} : node.inputs};
}

template <Binary kOp>
Definition binary(std::string_view name, QuantRole role = QuantRole::kFloat,
                  void (*hook)(Import&) = nullptr) {
  return {
      {name, 2, 2, role, [](Inference& node) { infer_binary(node, kOp); },
       [](const Attributes&, Inputs inputs, Outputs outputs) { reference_binary(kOp, inputs, outputs[0]); },
       hook, [](const Graph& graph, const Node& node) { return elementwise_binary(kOp, graph, node); }}};
}

// An integer exponent would keep a float Pow from fusing.
void import_pow(Import& node) {
  const DType dtype = node.value(node.input(0)).dtype;
  if (is_float(dtype) && !is_float(node.value(node.input(1)).dtype)) {
    node.inputs[1] = node.cast_to(node.input(1), dtype);
  }
  node.keep();
}

void import_prelu(Import& node) {
  const Expr x = Expr::input(node, 0), slopes = Expr::input(node, 1);
  if (!is_float(x.dtype())) return (x < 0).choose(x * slopes, x).finish();
  // Before opset 7 a vector of slopes has one for each channel, and does not broadcast from the last axis.
  if (node.opset() < 7 && slopes.rank() == 1 && x.rank() > 2) node.inputs[1] = slopes.along(1, x.rank()).id();
  node.keep();
}

void infer_where(Inference& node) {
  const Value& chosen = *node.inputs[1];
  require_type(*node.inputs[0], DType::kBool);
  require_type(*node.inputs[2], chosen.dtype);
  const Shape values = broadcast(chosen.shape, node.inputs[2]->shape, node.assumptions);
  set_output(node, chosen.dtype, broadcast(values, node.inputs[0]->shape, node.assumptions));

  const std::vector<Shape> operands = symbolic_operands(node);
  if (operands.empty() || !is_constant(operands[0])) return;
  Shape& elements = node.outputs[0].symbolic.emplace();
  for (size_t i = 0; i < operands[0].size(); ++i)
    elements.push_back(operands[operands[0][i] == Dim(0) ? 2 : 1][i]);
}

void reference_where(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  const Extents& shape = outputs[0].shape();
  const Tensor condition = broadcast_to(inputs[0], shape);
  const Tensor yes = broadcast_to(inputs[1], shape);
  const Tensor no = broadcast_to(inputs[2], shape);
  const size_t width = size_of(yes.dtype());
  for (int64_t i = 0; i < outputs[0].size(); ++i) {
    const Tensor& chosen = condition.values<uint8_t>()[i] != 0 ? yes : no;
    std::copy_n(static_cast<const char*>(chosen.data()) + i * width, width,
                static_cast<char*>(outputs[0].data()) + i * width);
  }
}

std::optional<Elementwise> elementwise_where(const Graph& graph, const Node& node) {
  return elementwise_binary({Fn::kWhere}, graph, node);
}

// Any number of inputs, as a chain of nodes with two.
void import_chain(Import& node, std::string_view op) {
  ValueId result = node.input(0);
  for (size_t index = 1; index + 1 < node.inputs.size(); ++index) {
    result = node.step(op, {result, node.input(index)}, node.attributes);
  }
  if (node.inputs.size() == 1) {
    node.finish("Identity", {result}, node.attributes);
  } else {
    node.finish(op, {result, node.inputs.back()}, node.attributes);
  }
}

void import_mean(Import& node) {
  ValueId sum = node.input(0);
  for (size_t index = 1; index < node.inputs.size(); ++index)
    sum = node.step("Add", {sum, node.input(index)});
  node.finish("Div", {sum, node.scalar(static_cast<float>(node.inputs.size()), sum)}, node.attributes);
}

void import_xor(Import& node) {
  require_type(node.value(node.input(0)), DType::kBool);
  node.finish("Not", {node.step("Equal", node.inputs, node.attributes)});
}

Definition variadic(Definition definition) {
  definition.op.max_inputs = kAnyNumber;
  return definition;
}

}  // namespace

void define_binary(Catalog& catalog) {
  using enum QuantRole;
  catalog.insert(catalog.end(),
                 {
                     binary<Binary{Fn::kAdd}>("Add", kRequantizes),
                     binary<Binary{Fn::kSub}>("Sub", kRequantizes),
                     binary<Binary{Fn::kMul}>("Mul", kRequantizes),
                     binary<Binary{Fn::kDiv}>("Div"),
                     binary<Binary{Fn::kPRelu}>("PRelu", kRequantizes, import_prelu),
                     binary<Binary{Fn::kPow}>("Pow", kFloat, import_pow),
                     variadic(binary<Binary{Fn::kMin}>("Min", kRequantizes,
                                                       [](Import& node) { import_chain(node, "Min"); })),
                     variadic(binary<Binary{Fn::kMax}>("Max", kRequantizes,
                                                       [](Import& node) { import_chain(node, "Max"); })),
                     spelled_out("Sum", kAnyNumber, [](Import& node) { import_chain(node, "Add"); }),
                     spelled_out("Mean", kAnyNumber, import_mean),
                     binary<Binary{Fn::kEqual}>("Equal"),
                     binary<Binary{Fn::kLess}>("Less"),
                     binary<Binary{Fn::kLessOrEqual}>("LessOrEqual"),
                     binary<Binary{.fn = Fn::kLess, .swapped = true}>("Greater"),
                     binary<Binary{.fn = Fn::kLessOrEqual, .swapped = true}>("GreaterOrEqual"),
                     binary<Binary{.fn = Fn::kMin, .logical = true}>("And"),
                     binary<Binary{.fn = Fn::kMax, .logical = true}>("Or"),
                     spelled_out("Xor", 2, import_xor),
                     {{"Where", 3, 3, kFloat, infer_where, reference_where, nullptr, elementwise_where}},
                 });
}

}  // namespace octavo
