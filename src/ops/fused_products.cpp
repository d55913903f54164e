// ONNX Runtime's products with an activation built in. They are taken apart, and the planner fuses them
// again.
#include "ops/import.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void finish_activation(Import& node, ValueId y, const std::string& activation,
                       const std::vector<float>& parameters) {
  if (activation == "Clip" && parameters.size() == 2) {
    node.finish(activation, {y, node.scalar(parameters[0], y), node.scalar(parameters[1], y)});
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

void define_fused_products(Catalog& catalog) {
  catalog.push_back(spelled_out("com.microsoft.FusedConv", 4, import_fused_conv));
  catalog.push_back(spelled_out("com.microsoft.FusedGemm", 3, import_fused_gemm));
}

}  // namespace octavo
