// Operators that are spelled out in element-wise nodes as they are read, so that they fuse like any others.
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

ValueId number(Import& node, float value) { return node.scalar(value, node.input(0)); }

// The operator's own attributes have been taken by now. Passing on the rest refuses them.
void finish(Import& node, std::string_view op, std::vector<ValueId> arguments) {
  node.finish(op, std::move(arguments), node.attributes);
}

// The two terms of max(x, 0) + alpha * (exp(min(x, 0) / stretch) - 1).
std::vector<ValueId> exponential_terms(Import& node, float alpha, float stretch) {
  const ValueId x = node.input(0);
  ValueId negative = node.step("Clip", {x, kNone, number(node, 0)});
  if (stretch != 1) negative = node.step("Div", {negative, number(node, stretch)});
  ValueId curve = node.step("Sub", {node.step("Exp", {negative}), number(node, 1)});
  if (alpha != 1) curve = node.step("Mul", {curve, number(node, alpha)});
  return {node.step("Relu", {x}), curve};
}

void import_elu(Import& node) { finish(node, "Add", exponential_terms(node, node.take_real("alpha", 1), 1)); }

void import_celu(Import& node) {
  const float alpha = node.take_real("alpha", 1);
  finish(node, "Add", exponential_terms(node, alpha, alpha));
}

void import_selu(Import& node) {
  const float alpha = node.take_real("alpha", 1.67326319F);
  const float gamma = node.take_real("gamma", 1.05070102F);
  finish(node, "Mul", {node.step("Add", exponential_terms(node, alpha, 1)), number(node, gamma)});
}

// The two terms of max(x, 0) + log(1 + exp(-|x|)), which unlike log(1 + exp(x)) cannot overflow.
std::vector<ValueId> softplus_terms(Import& node) {
  const ValueId x = node.input(0);
  const ValueId small = node.step("Exp", {node.step("Neg", {node.step("Abs", {x})})});
  return {node.step("Relu", {x}), node.step("Log", {node.step("Add", {small, number(node, 1)})})};
}

void import_softplus(Import& node) { finish(node, "Add", softplus_terms(node)); }

void import_mish(Import& node) {
  finish(node, "Mul", {node.input(0), node.step("Tanh", {node.step("Add", softplus_terms(node))})});
}

void import_softsign(Import& node) {
  const ValueId x = node.input(0);
  finish(node, "Div", {x, node.step("Add", {node.step("Abs", {x}), number(node, 1)})});
}

void add_swish(Import& node, float alpha) {
  const ValueId x = node.input(0);
  finish(node, "Mul",
         {x, node.step("Sigmoid", {alpha == 1 ? x : node.step("Mul", {x, number(node, alpha)})})});
}

void import_swish(Import& node) { add_swish(node, node.take_real("alpha", 1)); }

void import_quick_gelu(Import& node) { add_swish(node, node.take_real("alpha", 1.702F)); }

void import_thresholded_relu(Import& node) {
  const ValueId above = node.step("Greater", {node.input(0), number(node, node.take_real("alpha", 1))});
  finish(node, "Where", {above, node.input(0), number(node, 0)});
}

void import_is_nan(Import& node) {
  finish(node, "Not", {node.step("Equal", {node.input(0), node.input(0)})});
}

void import_is_inf(Import& node) {
  const ValueId x = node.input(0);
  require_float(node.value(x));
  const bool negative = node.take_integer("detect_negative", 1) != 0;
  const bool positive = node.take_integer("detect_positive", 1) != 0;
  if (negative && positive) return finish(node, "Equal", {node.step("Abs", {x}), number(node, INFINITY)});
  // Nothing is below -infinity.
  finish(node, negative || positive ? "Equal" : "Less", {x, number(node, positive ? INFINITY : -INFINITY)});
}

void import_trilu(Import& node) {
  const ValueId x = node.input(0);
  require_rank(node.value(x), 2, kAnyNumber);
  const ValueId columns = positions_along(node, x, -1);
  ValueId diagonal = unsqueeze(node, positions_along(node, x, -2), {1});
  if (node.has_input(1)) {
    require_scalar(node.value(node.input(1)));
    diagonal = node.step("Add", {diagonal, node.input(1)});
  }
  const bool upper = node.take_integer("upper", 1) != 0;
  const ValueId kept = node.step(upper ? "GreaterOrEqual" : "LessOrEqual", {columns, diagonal});
  if (node.value(x).dtype == DType::kBool) return finish(node, "And", {kept, x});
  finish(node, "Where", {kept, x, number(node, 0)});
}

template <bool kFast>
void import_gelu(Import& node) {
  const ValueId x = node.has_input(1) ? node.step("Add", node.inputs) : node.input(0);
  if (kFast) node.attributes.values["approximate"] = std::string("tanh");
  finish(node, "Gelu", {x});
}

void finish_activation(Import& node, ValueId y, const std::string& activation,
                       const std::vector<float>& parameters) {
  if (activation == "Clip" && parameters.size() == 2) {
    node.finish(activation, {y, number(node, parameters[0]), number(node, parameters[1])});
  } else if (activation == "HardSigmoid" && parameters.size() == 2) {
    node.finish(activation, {y}, {{{"alpha", parameters[0]}, {"beta", parameters[1]}}});
  } else if (activation == "LeakyRelu" && parameters.size() == 1) {
    node.finish(activation, {y}, {{{"alpha", parameters[0]}}});
  } else if (activation == "Relu" || activation == "Sigmoid" || activation == "Tanh" ||
             activation == "Identity") {
    node.finish(activation, {y});
  } else {
    unsupported(fmt::format("the activation {} with {} parameters", quote(activation), parameters.size()));
  }
}

// Conv, then an optional addend, then an activation.
void import_fused_conv(Import& node) {
  const std::string activation = node.take_text("activation", "Identity");
  std::vector<float> parameters;
  if (node.attributes.has("activation_params")) parameters = node.attributes.reals("activation_params");
  node.attributes.values.erase("activation_params");
  ValueId y = node.main_step("Conv", {node.input(0), node.input(1), node.optional_input(2)}, node.attributes);
  if (node.has_input(3)) y = node.step("Add", {y, node.input(3)});
  finish_activation(node, y, activation, parameters);
}

void import_fused_gemm(Import& node) {
  const std::string activation = node.take_text("activation", "Identity");
  std::vector<float> parameters;
  for (const char* name : {"activation_alpha", "activation_beta"})
    if (node.attributes.has(name)) parameters.push_back(node.take_real(name, 0));
  finish_activation(node, node.main_step("Gemm", node.inputs, node.attributes), activation, parameters);
}

}  // namespace

void define_composites(Catalog& catalog) {
  catalog.insert(catalog.end(), {
                                    spelled_out("Celu", 1, import_celu),
                                    spelled_out("Elu", 1, import_elu),
                                    spelled_out("IsInf", 1, import_is_inf),
                                    spelled_out("IsNaN", 1, import_is_nan),
                                    spelled_out("Mish", 1, import_mish),
                                    spelled_out("Selu", 1, import_selu),
                                    spelled_out("Softplus", 1, import_softplus),
                                    spelled_out("Softsign", 1, import_softsign),
                                    spelled_out("Swish", 1, import_swish),
                                    spelled_out("ThresholdedRelu", 1, import_thresholded_relu),
                                    spelled_out("Trilu", 2, import_trilu),
                                    spelled_out("com.microsoft.BiasGelu", 2, import_gelu<false>),
                                    spelled_out("com.microsoft.FastGelu", 2, import_gelu<true>),
                                    spelled_out("com.microsoft.FusedConv", 4, import_fused_conv),
                                    spelled_out("com.microsoft.FusedGemm", 3, import_fused_gemm),
                                    spelled_out("com.microsoft.Gelu", 1, import_gelu<false>),
                                    spelled_out("com.microsoft.QuickGelu", 1, import_quick_gelu),
                                });
}

}  // namespace octavo
