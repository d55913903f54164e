// Element-wise functions of one tensor. On floats they are those of base/numerics.h, in FP32.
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

void map_floats(const Elementwise& form, const Tensor& input, const Tensor& output) {
  const Tensor y = cast(input, DType::kFloat32).clone();
  for (float& x : y.values<float>()) x = apply(form.fn, x, 0, 0, form.alpha, form.beta);
  store(y, output);
}

void reference_unary(const Elementwise& form, const Tensor& input, const Tensor& output) {
  if (is_float(input.dtype()) || input.dtype() == DType::kBool) {
    map_floats(form, input, output);
    return;
  }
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

void reference_clip(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  const Tensor low = optional_input(inputs, 1);
  const Tensor high = optional_input(inputs, 2);
  if (is_float(inputs[0].dtype())) {
    map_floats(clip_between(low, high), inputs[0], outputs[0]);
    return;
  }
  const int64_t lower = low ? to_integers(low)[0] : std::numeric_limits<int64_t>::min();
  const int64_t upper = high ? to_integers(high)[0] : std::numeric_limits<int64_t>::max();
  Extents y = to_integers(inputs[0]);
  for (int64_t& x : y) x = std::min(std::max(x, lower), upper);
  store(integer_tensor(inputs[0].shape(), y), outputs[0]);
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
