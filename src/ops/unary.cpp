// Element-wise functions of one tensor. On FP16 and FP32 they are those of base/numerics.h.
#include <cmath>
#include <numbers>

#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// An operator's function and constants, with no arguments yet.
using Form = Elementwise (*)(const Attributes&);

template <Fn kFn>
Elementwise plain(const Attributes& /*attributes*/) {
  return {kFn};
}

Elementwise relu(const Attributes& /*attributes*/) { return {Fn::kClip, {}, 0, INFINITY}; }

// 1 - x, on truth values.
Elementwise negation(const Attributes& /*attributes*/) { return {Fn::kHardSigmoid, {}, -1, 1}; }

Elementwise leaky_relu(const Attributes& attributes) {
  return {Fn::kLeakyRelu, {}, attributes.real("alpha", 0.01F)};
}

Elementwise hard_sigmoid(const Attributes& attributes) {
  return {Fn::kHardSigmoid, {}, attributes.real("alpha", 0.2F), attributes.real("beta", 0.5F)};
}

Elementwise gelu(const Attributes& attributes) {
  const std::string approximation = attributes.text("approximate", "none");
  if (approximation != "none" && approximation != "tanh") {
    invalid("there is no approximation " + quote(approximation));
  }
  return {approximation == "tanh" ? Fn::kGeluTanh : Fn::kGelu};
}

bool takes_integers(Fn fn) { return fn == Fn::kNeg || fn == Fn::kAbs || fn == Fn::kClip; }

void infer_unary(Inference& node, Form form) {
  const Value& input = *node.inputs[0];
  const Fn fn = form(node.attributes).fn;
  if (form == negation) {
    require_type(input, DType::kBool);
  } else {
    (takes_integers(fn) ? require_number : require_float)(input);
  }
  set_output(node, input.dtype, input.shape);
  if (!input.symbolic) return;
  // Symbolic elements are whole numbers, whatever their type.
  if (fn == Fn::kFloor || fn == Fn::kCeil || fn == Fn::kRound) node.outputs[0].symbolic = input.symbolic;
  if (fn == Fn::kAbs) {
    Shape& elements = node.outputs[0].symbolic.emplace(*input.symbolic);
    for (Dim& element : elements) element = max_of(element, Dim(0) - element);
  }
  if (fn == Fn::kNeg || form == negation) {
    Shape& elements = node.outputs[0].symbolic.emplace(*input.symbolic);
    for (Dim& element : elements) element = Dim(fn == Fn::kNeg ? 0 : 1) - element;
  }
}

double apply_in_fp64(const Elementwise& form, double x) {
  // clang-format off
  switch (form.fn) {
    case Fn::kNeg: return -x;
    case Fn::kAbs: return std::abs(x);
    case Fn::kFloor: return std::floor(x);
    case Fn::kCeil: return std::ceil(x);
    case Fn::kRound: return std::rint(x);
    case Fn::kSqrt: return std::sqrt(x);
    case Fn::kReciprocal: return 1 / x;
    case Fn::kClip: return std::clamp<double>(x, form.alpha, form.beta);
    case Fn::kLeakyRelu: return x < 0 ? form.alpha * x : x;
    case Fn::kHardSigmoid: return std::clamp(form.alpha * x + form.beta, 0.0, 1.0);
    case Fn::kHardSwish: return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Fn::kExp: return std::exp(x);
    case Fn::kLog: return std::log(x);
    case Fn::kErf: return std::erf(x);
    case Fn::kTanh: return std::tanh(x);
    case Fn::kSigmoid: return 1 / (1 + std::exp(-x));
    case Fn::kGelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Fn::kGeluTanh: return x / (1 + std::exp(-std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Fn::kSin: return std::sin(x);
    case Fn::kCos: return std::cos(x);
    default: internal_error("it is no function of one tensor");
  }
  // clang-format on
}

void map_floats(const Elementwise& form, const Tensor& input, const Tensor& output) {
  if (input.dtype() == DType::kFloat64) {
    std::ranges::transform(input.values<double>(), output.values<double>().begin(),
                           [&](double x) { return apply_in_fp64(form, x); });
    return;
  }
  const Tensor y = cast(input, DType::kFloat32).clone();
  for (float& x : y.values<float>()) x = apply(form.fn, x, 0, 0, form.alpha, form.beta);
  store(y, output);
}

void reference_unary(const Elementwise& form, const Tensor& input, const Tensor& output) {
  if (is_float(input.dtype()) || input.dtype() == DType::kBool) {
    map_floats(form, input, output);
    return;
  }
  if (input.dtype() == DType::kUInt64 && form.fn != Fn::kNeg) return store(input, output);
  Extents y = to_integers(input);
  for (int64_t& x : y) {
    const auto negated = static_cast<int64_t>(-static_cast<uint64_t>(x));
    if (form.fn == Fn::kNeg || x < 0) x = form.fn == Fn::kClip ? 0 : negated;
  }
  store(integer_tensor(input.shape(), y), output);
}

std::optional<Elementwise> on_input(Elementwise form, const Graph& graph, const Node& node) {
  if (!computes_in_float(graph, node)) return {};
  form.arguments = {node.input(0)};
  return form;
}

template <Form kForm>
Definition unary(std::string_view name, QuantRole role, std::string_view attribute_names = {}) {
  return {{.name = name,
           .role = role,
           .infer = [](Inference& node) { infer_unary(node, kForm); },
           .reference = [](const Attributes& attributes, Inputs inputs,
                           Outputs outputs) { reference_unary(kForm(attributes), inputs[0], outputs[0]); },
           .elementwise = [](const Graph& graph,
                             const Node& node) { return on_input(kForm(node.attributes), graph, node); }},
          attribute_names};
}

void infer_clip(Inference& node) {
  const Value& input = *node.inputs[0];
  require_number(input);
  for (const Value* bound : std::span(node.inputs).subspan(1)) {
    if (!bound) continue;
    require_type(*bound, input.dtype);
    require_scalar(*bound);
  }
  set_output(node, input.dtype, input.shape);
}

// Where the bounds cross, the upper one wins.
Elementwise clip_between(const Tensor& low, const Tensor& high) {
  const float upper = high ? to_floats(high)[0] : INFINITY;
  return {Fn::kClip, {}, std::min(low ? to_floats(low)[0] : -INFINITY, upper), upper};
}

template <class T>
void clip_as(DType dtype, Inputs inputs, const Tensor& output) {
  const Tensor y = cast(inputs[0], dtype).clone();
  for (const size_t side : {1, 2}) {
    if (!optional_input(inputs, side)) continue;
    const T bound = cast(inputs[side], dtype).values<T>()[0];
    for (T& x : y.values<T>()) x = side == 1 ? std::max(x, bound) : std::min(x, bound);
  }
  store(y, output);
}

void reference_clip(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  const DType dtype = inputs[0].dtype();
  if (dtype == DType::kFloat64) return clip_as<double>(dtype, inputs, outputs[0]);
  if (dtype == DType::kUInt64) return clip_as<uint64_t>(dtype, inputs, outputs[0]);
  if (!is_float(dtype)) return clip_as<int64_t>(DType::kInt64, inputs, outputs[0]);
  map_floats(clip_between(optional_input(inputs, 1), optional_input(inputs, 2)), inputs[0], outputs[0]);
}

void import_clip(Import& node) {
  if (node.attributes.has("min")) node.set_input(1, node.scalar(node.take_real("min", 0), node.input(0)));
  if (node.attributes.has("max")) node.set_input(2, node.scalar(node.take_real("max", 0), node.input(0)));
  node.keep();
}

std::optional<Elementwise> elementwise_clip(const Graph& graph, const Node& node) {
  for (const ValueId bound : {node.input(1), node.input(2)}) {
    if (bound != kNone && !graph.constant(bound)) return {};
  }
  return on_input(clip_between(graph.constant(node.input(1)), graph.constant(node.input(2))), graph, node);
}

}  // namespace

void define_unary(Catalog& catalog) {
  using enum QuantRole;
  catalog.insert(
      catalog.end(),
      {
          {{"Clip", 1, 3, kRequantizes, infer_clip, reference_clip, import_clip, elementwise_clip}},
          unary<relu>("Relu", kRequantizes),
          unary<leaky_relu>("LeakyRelu", kRequantizes, "alpha"),
          unary<hard_sigmoid>("HardSigmoid", kRequantizes, "alpha beta"),
          unary<gelu>("Gelu", kRequantizes, "approximate"),
          unary<plain<Fn::kHardSwish>>("HardSwish", kRequantizes),
          unary<plain<Fn::kSigmoid>>("Sigmoid", kRequantizes),
          unary<plain<Fn::kTanh>>("Tanh", kRequantizes),
          unary<plain<Fn::kAbs>>("Abs", kFloat),
          unary<plain<Fn::kCeil>>("Ceil", kFloat),
          unary<plain<Fn::kCos>>("Cos", kFloat),
          unary<plain<Fn::kErf>>("Erf", kFloat),
          unary<plain<Fn::kExp>>("Exp", kFloat),
          unary<plain<Fn::kFloor>>("Floor", kFloat),
          unary<plain<Fn::kLog>>("Log", kFloat),
          unary<plain<Fn::kNeg>>("Neg", kFloat),
          unary<plain<Fn::kReciprocal>>("Reciprocal", kFloat),
          unary<plain<Fn::kRound>>("Round", kFloat),
          unary<plain<Fn::kSin>>("Sin", kFloat),
          unary<plain<Fn::kSqrt>>("Sqrt", kFloat),
          unary<negation>("Not", kFloat),
      });
}

}  // namespace octavo
