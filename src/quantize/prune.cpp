#include "quantize/prune.h"

#include "base/arrays.h"
#include "graph/operator.h"
#include "quantize/filters.h"

namespace octavo {
namespace {

constexpr int64_t kGroup = 4, kKept = 2;

void prune(Graph& graph, NodeId product) {
  const Node& node = graph.node(product);
  Slot slot{product, 1};
  const auto weights = [&] { return graph.node(slot.node).input(slot.index); };
  const Node* dequantizer = graph.producer(weights(), "DequantizeLinear");
  if (dequantizer != nullptr) slot = {graph.value(weights()).producer, 0};
  const Tensor given = graph.constant(weights());
  const bool has_window = is_convolution(node) || node.is("ConvInteger");
  if (!given || given.rank() < 2 || (!has_window && given.rank() > 2)) return;
  const int filter_axis = output_channel_axis(node, given.rank()), axis = 1 - filter_axis;
  if (given.shape()[axis] < kGroup) return;

  // A code stands for zero if it equals its channel's zero point. An integer product takes that itself.
  const ValueId zero_id = dequantizer != nullptr ? dequantizer->input(2) : node.input(3);
  const Tensor zero_point = graph.constant(zero_id);
  if (zero_id != kNone && !zero_point) return;
  const std::vector<float> zeros = zero_point ? to_floats(zero_point) : std::vector<float>{0};
  const int64_t zero_axis = dequantizer != nullptr && zeros.size() > 1
                                ? (dequantizer->attributes.integer("axis", 1) + given.rank()) % given.rank()
                                : filter_axis;
  const Extents strides = dense_strides(given.shape());
  std::vector<float> values = to_floats(given);
  for (int64_t i = 0; i < std::ssize(values); ++i)
    if (i / strides[axis] % given.shape()[axis] % kGroup >= kKept)
      values[i] = zeros[i / strides[zero_axis] % zeros.size()];
  replace_constant(graph, slot, cast(float_tensor(given.shape(), values), given.dtype()), "_pruned");
}

}  // namespace

void prune_for_timing(Graph& graph) {
  for (const NodeId id : graph.order())
    if (const Node& node = graph.node(id); node.op != nullptr && node.op->role == QuantRole::kProduct)
      prune(graph, id);
}

}  // namespace octavo
