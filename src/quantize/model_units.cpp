#include "quantize/model_units.h"

#include "base/arrays.h"

namespace octavo {

ValueId before_rounding(const Graph& graph, ValueId id) {
  while (const Node* dequantize = graph.producer(id, "DequantizeLinear")) {
    const Node* quantize = graph.producer(dequantize->input(0), "QuantizeLinear");
    if (quantize == nullptr) break;
    id = quantize->input(0);
  }
  return id;
}

const Rescaling* find_rescaling(const Graph& graph, ValueId id, const Rescalings& rescalings) {
  const Value& value = graph.value(before_rounding(graph, id));
  auto found = rescalings.find(value.name);
  for (const std::string& alias : value.aliases)
    if (found == rescalings.end()) found = rescalings.find(alias);
  return found == rescalings.end() ? nullptr : &found->second;
}

Tensor in_model_units(const Graph& graph, ValueId id, const Rescalings& rescalings, const Tensor& values) {
  const Rescaling* rescaling = find_rescaling(graph, id, rescalings);
  return rescaling == nullptr ? values : undo_rescaling(cast(values, DType::kFloat32), *rescaling);
}

}  // namespace octavo
