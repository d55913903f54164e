#include "ops/folding.h"

#include <algorithm>
#include <span>

#include "base/limits.h"
#include "graph/operator.h"

namespace octavo {
namespace {

double elements_of(std::span<const Dim> shape) {
  double count = 1;
  for (const Dim& size : shape) count *= size.is_constant() ? static_cast<double>(size.value()) : 1;
  return count;
}

double stored_bytes_of(const Value& value) {
  return elements_of(value.shape) * static_cast<double>(size_of(value.dtype));
}

// Beside the limits, weights may widen from 8 bits to 32, and may be passed over many times.
void add_room_for(const Value& weights, FoldingCost& room) {
  room.bytes += 4 * stored_bytes_of(weights);
  room.work += 32 * elements_of(weights.shape);
}

// What the node does beyond a few steps for each element.
double repeated_work(const Graph& graph, const Node& node, const Value& result) {
  const double results = elements_of(result.shape);
  const Shape& first = graph.value(node.input(0)).shape;
  if (node.is("Conv") || node.is("ConvInteger") || node.is("ConvTranspose")) {
    const double filter = elements_of(std::span(graph.value(node.input(1)).shape).subspan(1));
    return filter * (node.is("ConvTranspose") ? elements_of(first) : results);
  }
  if (node.op->role == QuantRole::kProduct && !first.empty()) {
    const bool transposed = node.is("Gemm") && node.attributes.integer("transA", 0) != 0;
    return results * elements_of({transposed ? &first.front() : &first.back(), 1});
  }
  if (node.is("Det") || node.is("TfIdfVectorizer"))
    return elements_of(first) * elements_of({&first.back(), 1});
  // Of a prime length, it is a plain product.
  if (node.is("DFT")) {
    const auto as_number = [](const Dim& size) { return elements_of({&size, 1}); };
    return results * as_number(std::ranges::max(result.shape, {}, as_number));
  }
  if (node.is("LRN")) return results * elements_of({&first[1], 1});
  if (node.is("MaxPool") || node.is("AveragePool") || node.is("LpPool"))
    return results * elements_of(to_shape(node.attributes.integers("kernel_shape")));
  return 0;
}

}  // namespace

bool FoldingCost::is_negligible() const { return bytes <= 1024 && work <= 4096; }

double reference_work(const Graph& graph, const Node& node, const Value& result) {
  return elements_of(result.shape) + (node.input(0) == kNone ? 0 : repeated_work(graph, node, result));
}

FoldingCost folding_cost(const Graph& graph, const Node& node) {
  FoldingCost cost{.work = reference_work(graph, node, graph.value(node.output()))};
  for (const ValueId id : node.outputs) cost.bytes += stored_bytes_of(graph.value(id));
  for (const ValueId id : node.inputs) {
    if (id == kNone) continue;
    cost.bytes -= stored_bytes_of(graph.value(id)) / static_cast<double>(graph.value(id).readers.size());
    cost.work += elements_of(graph.value(id).shape);
  }
  return cost;
}

bool can_fold(const Graph& graph, const Node& node) {
  FoldingCost room{limits::kFoldedNodeBytes, limits::kFoldedNodeWork};
  for (const ValueId id : node.inputs)
    if (id != kNone) add_room_for(graph.value(id), room);
  const FoldingCost cost = folding_cost(graph, node);
  return cost.bytes <= room.bytes && cost.work <= room.work;
}

bool can_fold_all(const Graph& graph) {
  FoldingCost room{limits::kFoldedModelBytes, limits::kFoldedModelWork};
  std::vector<bool> known(graph.value_count());
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    known[id] = static_cast<bool>(graph.value(id).constant);
    if (known[id]) add_room_for(graph.value(id), room);
  }
  const auto is_known = [&](ValueId id) { return id == kNone || known[id]; };
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (!std::ranges::all_of(node.inputs, is_known) || !can_fold(graph, node)) continue;
    const FoldingCost cost = folding_cost(graph, node);
    room = {room.bytes - cost.bytes, room.work - cost.work};
    if (room.bytes < 0 || room.work < 0) return false;
    for (const ValueId output : node.outputs) known[output] = true;
  }
  return true;
}

}  // namespace octavo
