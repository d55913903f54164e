#include "backends/cpu/direct/families.h"

namespace octavo::cpu {

bool is_direct(const Layer& layer) {
  if (const auto* product = layer.as<Product>()) {
    return product->depthwise() && !product->transposed && !product->matrix && !product->packed;
  }
  return true;
}

Candidates direct_candidates(const Layer& layer, const Bindings& /*typical*/, Isa isa) {
  if (layer.as<Product>() != nullptr) return {depthwise_tactics(layer, isa)};
  if (layer.as<Map>() != nullptr) return {{map_tactic(layer)}};
  return {{kind_of(layer)}};
}

std::unique_ptr<CpuKernel> prepare_direct(const Layer& layer, const std::string& tactic, Isa isa) {
  if (layer.as<Product>() != nullptr) return prepare_depthwise(layer, tactic, isa);
  if (layer.as<Pool>() != nullptr) return prepare_pool(layer, isa);
  if (layer.as<Resample>() != nullptr) return prepare_resample(layer, isa);
  if (layer.as<Row>() != nullptr) return prepare_row(layer, isa);
  if (layer.as<Lookup>() != nullptr) return prepare_lookup(layer, isa);
  if (layer.as<MatMul>() != nullptr) return prepare_matmul(layer, isa);
  if (layer.as<Attention>() != nullptr) return prepare_attention(layer, isa);
  return prepare_map(layer, isa);
}

}  // namespace octavo::cpu
