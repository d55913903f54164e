#include "rewrite/group_norms.h"

#include "rewrite/affine.h"
#include "rewrite/shaped_patch.h"

namespace octavo {
namespace {

bool follows_instance_norm(const Graph& graph, ValueId value) {
  constexpr int kMostSteps = 16;
  for (int step = 0; step < kMostSteps && graph.value(value).producer != kNone; ++step) {
    const Node& node = graph.node(graph.value(value).producer);
    if (node.op->elementwise == nullptr) return node.is("InstanceNormalization");
    value = node.input(graph.constant(node.input(0)) && node.input(1) != kNone ? 1 : 0);
  }
  return false;
}

// The Reshape that writes `value`, if it joins a group norm's groups into channels again.
const Node* ungrouping_of(const Graph& graph, ValueId value) {
  const Node* view = graph.producer(value, "Reshape");
  if (view == nullptr) return nullptr;
  const Shape &from = graph.value(view->input(0)).shape, &to = graph.value(value).shape;
  const bool joins = from.size() > 2 && to.size() > 1 && from[0] == to[0] && from[1].is_constant() &&
                     from[2].is_constant() && from[1] * from[2] == to[1];
  return joins && follows_instance_norm(graph, view->input(0)) ? view : nullptr;
}

}  // namespace

// PyTorch flattens each group, which takes two copies of an image whose channels are last.
std::optional<Patch> unflatten_groups(const Site& site) {
  const Graph& graph = site.graph;
  const Node* norm =
      site.node.is("Reshape") ? graph.producer(site.node.input(0), "InstanceNormalization") : nullptr;
  const Node* flat = norm != nullptr ? graph.producer(norm->input(0), "Reshape") : nullptr;
  if (flat == nullptr || site.input(0).rank() != 3 || sole_reader(graph, norm->output()) == nullptr)
    return {};
  const Shaped image = shaped(graph, flat->input(0));
  const Shape& rows = site.input(0).shape;
  if (image.shape.size() < 3 || image.shape[0] != rows[0] || !rows[1].is_constant() ||
      !image.shape[1].is_constant())
    return {};
  const std::optional<Dim> width = exact_div(image.shape[1], rows[1]);
  if (!width) return {};
  Shape grouped = image.shape;
  grouped[1] = *width;
  grouped.insert(grouped.begin() + 1, rows[1]);
  ShapedPatch patch(graph, site.node.name);
  patch.offer(image.id);
  const ValueId normal = patch.add_node(with_input(*norm, 0, patch.reshape(image, grouped).id));
  return patch.replacing(site.node.output(), patch.add_node(with_input(site.node, 0, normal)));
}

std::optional<Patch> sink_ungrouping(const Site& site) {
  const Graph& graph = site.graph;
  if (site.node.op->elementwise == nullptr) return {};
  const Node* view = nullptr;
  for (const ValueId input : site.node.inputs) {
    if (input == kNone || graph.constant(input)) continue;
    const Node* own = ungrouping_of(graph, input);
    if (own == nullptr || graph.value(input).shape != site.output().shape ||
        (view != nullptr && graph.value(view->input(0)).shape != graph.value(own->input(0)).shape))
      return {};
    view = own;
  }
  if (view == nullptr || !site.node.op->elementwise(graph, site.node)) return {};
  const Shape& grouped = graph.value(view->input(0)).shape;
  Extents by_group(grouped.size() - 1, 1);
  by_group[0] = grouped[1].value();
  by_group[1] = grouped[2].value();

  Patch patch(graph);
  Node raised = site.node;
  for (ValueId& input : raised.inputs) {
    if (input == kNone) continue;
    const Value& value = graph.value(input);
    if (!value.constant) {
      input = graph.node(value.producer).input(0);
    } else if (channel_values(value.constant, site.output().shape, 1)) {
      input = patch.add_constant(value.name,
                                 value.constant.reshaped(value.constant.size() == 1 ? Extents{} : by_group));
    } else {
      return {};
    }
  }
  patch.replace(site.node.output(), patch.add_node(with_input(*view, 0, patch.add_node(raised))));
  return patch;
}

}  // namespace octavo
