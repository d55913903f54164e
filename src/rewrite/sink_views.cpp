// f(view(x)) becomes view(f(x)). That brings an activation next to its convolution, and carries the
// Transposes of a channels-last model down until they meet their inverses.
#include "rewrite/formula.h"
#include "rewrite/rounding.h"
#include "rewrite/rules.h"

namespace octavo {
namespace {

// A Transpose, or the Squeeze of one axis, which is what follows a convolution in one dimension.
bool keeps_axes(const Graph& graph, const Node& view) {
  return view.is("Transpose") || (view.is("Squeeze") && graph.constant(view.input(1)).size() == 1);
}

bool same_view(const Graph& graph, const Node& a, const Node& b) {
  if (&a == &b) return true;
  if (a.op != b.op || !keeps_axes(graph, a) || !keeps_axes(graph, b)) return false;
  if (a.is("Transpose")) return permutation_of(graph, a) == permutation_of(graph, b);
  return graph.value(a.input(0)).rank() == graph.value(b.input(0)).rank() &&
         to_integers(graph.constant(a.input(1))) == to_integers(graph.constant(b.input(1)));
}

// The constant that broadcasts over the view's input as `constant` does over its output.
Tensor before_view(const Graph& graph, const Node& view, const Tensor& constant) {
  const int rank = graph.value(view.output()).rank();
  Extents shape = constant.shape();
  shape.insert(shape.begin(), rank - constant.rank(), 1);
  if (view.is("Squeeze")) {
    shape.insert(shape.begin() + (to_integers(graph.constant(view.input(1)))[0] + rank + 1) % (rank + 1), 1);
    return constant.reshaped(shape);
  }
  const Extents order = permutation_of(graph, view);
  Extents inverse(rank);
  for (int i = 0; i < rank; ++i) inverse[order[i]] = i;
  return transposed(constant.reshaped(shape), inverse);
}

// Moving a view gains nothing unless there is a layer above it for the node to join.
bool follows_arithmetic(const Graph& graph, const Node* view) {
  while (only_rearranges(*view)) {
    const NodeId producer = graph.value(view->input(0)).producer;
    if (producer == kNone) return false;
    view = &graph.node(producer);
  }
  return true;
}

}  // namespace

std::optional<Patch> sink_view(const Site& site) {
  const Graph& graph = site.graph;
  const Node& node = site.node;
  const bool rounds = rounding_of(graph, &node).has_value();
  // Above the Reshape, a Cast of a mask that was repeated for each head can pass the Expand too.
  const Node* joins = node.is("Cast") ? graph.producer(node.input(0), "Reshape") : nullptr;
  const bool converts_repeats = joins != nullptr && graph.producer(joins->input(0), "Expand") != nullptr;
  if (!rounds && !converts_repeats && (node.op->elementwise == nullptr || !node.op->elementwise(graph, node)))
    return {};
  if (rounds && site.input(1).constant.size() != 1) return {};
  // The square in an RMSNorm stays beside the division, where it is recognized.
  if (node.is("Pow") || (node.is("Mul") && node.input(0) == node.input(1)))
    if (const Node* reader = graph.only_reader(node.output()); reader != nullptr && sums_rows(*reader))
      return {};

  const Node* view = nullptr;
  bool only_scalars = true;
  for (const ValueId input : node.inputs) {
    if (input == kNone) continue;
    const Value& value = graph.value(input);
    if (value.constant) {
      only_scalars = only_scalars && value.constant.size() == 1;
      if (value.rank() > site.output().rank()) return {};
      continue;
    }
    if (value.producer == kNone || value.rank() != site.output().rank()) return {};
    const Node& producer = graph.node(value.producer);
    if (view != nullptr && !same_view(graph, *view, producer)) return {};
    view = &producer;
  }
  if (view == nullptr || !only_rearranges(*view) || !follows_arithmetic(graph, view)) return {};
  if (!keeps_axes(graph, *view) && (rounds || !only_scalars || graph.only_reader(view->output()) == nullptr))
    return {};

  Patch patch(graph);
  Node raised = node;
  for (ValueId& input : raised.inputs) {
    if (input == kNone) continue;
    const Value& value = graph.value(input);
    if (!value.constant) {
      input = graph.node(value.producer).input(0);
      patch.alias(input, value.name);
    } else if (value.constant.size() != 1) {
      input = patch.add_constant(value.name, before_view(graph, *view, value.constant));
    } else if (value.rank() > 0 && !rounds) {
      input = patch.add_constant(value.name, value.constant.reshaped({}));
    }
  }
  patch.replace(node.output(), patch.add_node(with_input(*view, 0, patch.add_node(raised))));
  return patch;
}

}  // namespace octavo
