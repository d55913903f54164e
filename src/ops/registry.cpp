#include "ops/registry.h"

#include "base/check.h"
#include "ops/catalog.h"
#include "ops/fused.h"
#include "ops/rules.h"

namespace octavo {
namespace {

using Definitions = std::map<std::string_view, Definition>;

Definitions collect_definitions() {
  Catalog catalog;
  for (auto* define : {define_attention,
                       define_binary,
                       define_bit_patterns,
                       define_bitwise,
                       define_cast,
                       define_col2im,
                       define_composites,
                       define_concat,
                       define_constants,
                       define_control_flow,
                       define_convolutions,
                       define_determinant,
                       define_einsum,
                       define_elementary,
                       define_expansions,
                       define_features,
                       define_few_bit_product,
                       define_fourier,
                       define_fused_norms,
                       define_fused_products,
                       define_gather,
                       define_grid_sample,
                       define_language_blocks,
                       define_losses,
                       define_matrix_products,
                       define_ngrams,
                       define_non_zero,
                       define_normalizations,
                       define_pad,
                       define_pools,
                       define_positional,
                       define_prefixes,
                       define_qlinear,
                       define_quantizers,
                       define_random,
                       define_recurrent,
                       define_reductions,
                       define_regions,
                       define_remainder,
                       define_reshapes,
                       define_resize,
                       define_rotary,
                       define_running_sum,
                       define_scatter,
                       define_slices,
                       define_softmax,
                       define_spectral_weights,
                       define_spelled_norms,
                       define_spelled_windows,
                       define_suppression,
                       define_top_k,
                       define_transposes,
                       define_unary,
                       define_unique}) {
    define(catalog);
  }
  Definitions by_name;
  for (const Definition& definition : catalog) {
    check(by_name.emplace(definition.op.name, definition).second, "an operator is defined twice");
  }
  return by_name;
}

const Definitions& definitions() {
  static const Definitions all = collect_definitions();
  return all;
}

}  // namespace

const Definition* find_definition(std::string_view name) {
  const auto found = definitions().find(name);
  return found == definitions().end() ? nullptr : &found->second;
}

void check_attribute(const Operator& op, const std::string& name) {
  const std::string known = fmt::format(" {} ", find_definition(op.name)->attributes);
  if (name.empty() || name.find(' ') != std::string::npos ||
      known.find(" " + name + " ") == std::string::npos)
    unsupported(fmt::format("the attribute {} of {}", quote(name), op.name));
}

const Operator* find_operator(std::string_view name) {
  const Definition* definition = find_definition(name);
  return definition ? &definition->op : nullptr;
}

std::vector<const Operator*> all_operators() {
  std::vector<const Operator*> operators;
  for (const auto& [name, definition] : definitions()) operators.push_back(&definition.op);
  return operators;
}

Node make_node(std::string_view op_name, std::string name, std::vector<ValueId> inputs,
               Attributes attributes) {
  const Operator* op = find_operator(op_name);
  if (!op) op = find_fused_operator(op_name);
  if (!op || !op->infer) internal_error(std::string(op_name) + " cannot stand in a graph");
  return {
      .name = std::move(name), .op = op, .attributes = std::move(attributes), .inputs = std::move(inputs)};
}

}  // namespace octavo
