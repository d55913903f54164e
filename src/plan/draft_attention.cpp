// The layers that multiply computed tensors: attention, and a plain product of two.
#include "base/text.h"
#include "plan/draft.h"
#include "plan/node_kinds.h"
#include "rewrite/rule.h"

namespace octavo {

void draft_attention(const Drafting& drafting, Draft& draft) {
  const Graph& graph = drafting.graph;
  const Node& node = graph.node(draft.nodes[0]);
  Attention attention{.scale = node.attributes.real("scale", 1),
                      .causal = static_cast<Attention::Causal>(node.attributes.integer("causal", 0)),
                      .zero_empty_rows = node.attributes.integer("zero_empty_rows", 0) != 0};
  for (int i = 0; i < 3; ++i) draft.read_for_main(graph, node.input(i));
  if (node.input(3) != kNone) attention.mask = draft.read_for_main(graph, node.input(3));
  if (const Tensor scale = graph.constant(node.input(4))) {
    const Tensor zero = graph.constant(node.input(5));
    set_rounding(attention.probabilities.emplace(), {zero ? zero.dtype() : DType::kUInt8, to_floats(scale)[0],
                                                     zero ? static_cast<int>(to_integers(zero)[0]) : 0});
  }
  Layer& layer = draft.layer;
  layer.main = std::move(attention);
  layer.why = is_pinned_to_float(node)
                  ? fmt::format("--layer-precision asks for {}", name_of(*node.notes.precision))
                  : "attention multiplies floats, and keeps its scores in fp32";
  set_float_precision(drafting, node, layer);
}

void draft_matmul(const Graph& graph, Draft& draft) {
  const Node& node = graph.node(draft.nodes[0]);
  Layer& layer = draft.layer;
  layer.main = MatMul{};
  for (int i = 0; i < 2; ++i) draft.read_for_main(graph, node.input(i));
  if (is_pinned_to_float(node)) return;
  if (layer.inputs[0].quantized && layer.inputs[1].quantized) {
    layer.precision = Precision::kInt8;
    layer.why = "both of its factors are quantized in the model";
  } else {
    layer.why = "it has no matrix of weights, and its factors are not both quantized";
  }
}

}  // namespace octavo
