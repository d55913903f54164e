#include "engine/build_warnings.h"

#include "base/text.h"
#include "graph/operator.h"

namespace octavo {

void warn_if_all_float(const Plan& plan, const Observer& observer) {
  const Layer* first = nullptr;
  for (const Layer& layer : plan.layers) {
    const HostCall* call = layer.as<HostCall>();
    if (!layer.as<Product>() && !(call && call->node.op->role == QuantRole::kProduct)) continue;
    if (layer.precision == Precision::kInt8) return;
    if (first == nullptr) first = &layer;
  }
  const std::string cause =
      first ? fmt::format("the first, {}, stays float: {}", quote(first->name), printable(first->why))
            : "the model has none";
  warn(observer, "no convolution or matrix product runs in INT8; " + cause);
}

void warn_of_asymmetry(const Graph& graph, const Observer& observer) {
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (node.op->role != QuantRole::kQuantizer) continue;
    const ValueId codes = node.is("DequantizeLinear") ? node.input(0) : node.output();
    const Tensor zeros = graph.constant(node.input(2));
    const bool shifted = zeros && std::ranges::count(to_integers(zeros), 0) != zeros.size();
    if (!shifted && graph.value(codes).dtype != DType::kUInt8) continue;
    return warn(observer, fmt::format("--symmetric leaves the model's own roundings and a uint8 --io-format "
                                      "as they are, so {} stays unsigned or shifted",
                                      quote(graph.value(node.input(0)).name)));
  }
}

}  // namespace octavo
