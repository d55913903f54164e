// A layer that multiplies floats cannot load codes. Where it reads a DQ, an Identity marks the rounded floats
// as a tensor of their own.
#include "ops/fused.h"
#include "plan/draft.h"
#include "plan/node_kinds.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

class Marker {
 public:
  explicit Marker(Graph& graph) : graph_(graph) {}

  ValueId mark(ValueId real) {
    const auto [found, added] = markers_.emplace(real, kNone);
    const std::string name = graph_.value(real).name;
    if (added) found->second = add(make_node("Identity", name, {real}), name + "/float");
    return found->second;
  }

  // The views that split heads have come to work on the codes. The mark goes above them, next to the product.
  ValueId mark_above_views(ValueId real) {
    const Rounding rounding = *dequantized_from(graph_, real);
    Node dequantizer = graph_.node(graph_.value(real).producer);
    std::vector<Node> views;
    ValueId codes = dequantizer.input(0);
    for (; is_view(graph_.value(codes).producer); codes = views.back().input(0))
      views.push_back(graph_.node(graph_.value(codes).producer));
    if (views.empty()) return mark(real);

    const Tensor scale = cast(float_tensor({}, {rounding.scale}), graph_.value(real).dtype);
    dequantizer.inputs = {
        codes, graph_.add_constant("scale", scale),
        graph_.add_constant("zero", integer_tensor({}, {rounding.zero_point}, rounding.dtype))};
    const auto readers = graph_.value(codes).readers;
    const auto twin = std::ranges::find_if(readers, [&](NodeId id) {
      return dequantized_from(graph_, graph_.node(id).output()) == rounding &&
             graph_.value(graph_.node(id).output()).dtype == scale.dtype();
    });
    ValueId value = mark(twin != readers.end() ? graph_.node(*twin).output()
                                               : add(dequantizer, graph_.value(codes).name + "/real"));
    for (auto view = views.rbegin(); view != views.rend(); ++view)
      value = add(with_input(*view, 0, value), graph_.value(view->output()).name + "/float");
    return value;
  }

 private:
  bool is_view(NodeId id) const {
    return id != kNone && (is_plain_view(graph_.node(id)) || graph_.node(id).is("Slice"));
  }

  ValueId add(const Node& node, const std::string& name) {
    return graph_.node(graph_.add_node(node, {name})).output();
  }

  Graph& graph_;
  std::map<ValueId, ValueId> markers_;
};

}  // namespace

void mark_rounded_floats(Graph& graph) {
  Marker marker(graph);
  for (const NodeId id : graph.order()) {
    if (graph.node(id).is(kAttention)) {
      for (int i = 0; i < 3; ++i) {
        const ValueId input = graph.node(id).input(i);
        if (!dequantized_from(graph, input)) continue;
        graph.set_input(id, i, marker.mark_above_views(input));
        graph.prune(input);
      }
    } else if (graph.node(id).op != nullptr && multiplies_rounded_floats(graph, graph.node(id))) {
      graph.set_input(id, 0, marker.mark(graph.node(id).input(0)));
    }
  }
}

}  // namespace octavo
