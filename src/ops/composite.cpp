// Operators that are spelled out in element-wise nodes as they are read, so that they fuse like any others.
#include "ops/import.h"
#include "ops/rules.h"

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

template <bool kFast>
void import_gelu(Import& node) {
  const ValueId x = node.has_input(1) ? node.step("Add", node.inputs) : node.input(0);
  if (kFast) node.attributes.values["approximate"] = std::string("tanh");
  finish(node, "Gelu", {x});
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
                                    spelled_out("com.microsoft.BiasGelu", 2, import_gelu<false>),
                                    spelled_out("com.microsoft.FastGelu", 2, import_gelu<true>),
                                    spelled_out("com.microsoft.Gelu", 1, import_gelu<false>),
                                    spelled_out("com.microsoft.QuickGelu", 1, import_quick_gelu),
                                });
}

}  // namespace octavo
