// Removes nodes that do nothing, or do what another has done.
#include "rewrite/rounding.h"
#include "rewrite/rules.h"

namespace octavo {
namespace {

std::optional<Patch> bypass(const Site& site, ValueId with) {
  if (!can_replace(site.graph, site.node.output(), with)) return {};
  Patch patch(site.graph);
  patch.replace(site.node.output(), with);
  return patch;
}

bool all_equal(const Tensor& tensor, float value) {
  return tensor && std::ranges::all_of(to_floats(tensor), [&](float x) { return x == value; });
}

bool does_nothing(const Site& site) {
  const Node& node = site.node;
  if (node.inputs.empty() || node.outputs.size() != 1) return false;
  if (site.input(0).dtype != site.output().dtype || site.input(0).shape != site.output().shape) return false;
  if (node.is("Transpose")) return std::ranges::is_sorted(permutation_of(site.graph, node));
  if (node.is("Pad")) return all_equal(site.graph.constant(node.input(1)), 0);
  if (node.is("Mul") || node.is("Div")) return all_equal(site.graph.constant(node.input(1)), 1);
  if (node.is("Concat")) return node.inputs.size() == 1;
  return only_reshapes(node) || node.is("Identity") || node.is("Cast") || node.is("Expand");
}

bool same_work(const Graph& graph, const Node& a, const Node& b) {
  if (a.op != b.op || a.input(0) != b.input(0)) return false;
  if (const auto rounding = rounding_of(graph, &a))
    return rounding == rounding_of(graph, &b) &&
           graph.value(a.output()).dtype == graph.value(b.output()).dtype;
  return a.attributes == b.attributes && std::ranges::equal(a.inputs, b.inputs, [&](ValueId x, ValueId y) {
           return x == y || (graph.constant(x) && identical(graph.constant(x), graph.constant(y)));
         });
}

}  // namespace

std::optional<Patch> drop_identity(const Site& site) {
  return does_nothing(site) ? bypass(site, site.node.input(0)) : std::nullopt;
}

// Exporters give each reader of a tensor a Q/DQ pair or a Transpose of its own.
std::optional<Patch> merge_twins(const Site& site) {
  const Node& node = site.node;
  if (node.op->role != QuantRole::kQuantizer && !node.is("Transpose") && !only_reshapes(node)) return {};
  for (const NodeId reader : site.input(0).readers) {
    const Node& twin = site.graph.node(reader);
    if (reader < site.id && node.outputs.size() == 1 && same_work(site.graph, node, twin))
      return bypass(site, twin.output());
  }
  return {};
}

std::optional<Patch> merge_views(const Site& site) {
  const Graph& graph = site.graph;
  if ((!site.node.is("Transpose") && !only_reshapes(site.node)) || site.input(0).producer == kNone) return {};
  const Node& first = graph.node(site.input(0).producer);
  std::optional<Patch> patch;
  if (site.node.is("Transpose") && first.is("Transpose")) {
    const Extents inner = permutation_of(graph, first);
    Extents order = permutation_of(graph, site.node);
    for (int64_t& axis : order) axis = inner[axis];
    Node merged = with_input(site.node, 0, first.input(0));
    merged.attributes.values["perm"] = order;
    merge_notes(merged.notes, first.notes);
    patch.emplace(graph);
    patch->replace(site.node.output(), patch->add_node(merged));
  } else if (only_reshapes(site.node) && only_reshapes(first) &&
             graph.value(first.input(0)).shape == site.output().shape) {
    patch = bypass(site, first.input(0));
  }
  // A range given for the tensor between the two holds for their source as well.
  if (patch) patch->alias(first.input(0), site.input(0).name);
  return patch;
}

std::optional<Patch> drop_repeated_rounding(const Site& site) {
  const Graph& graph = site.graph;
  const auto rounding = site.node.is("QuantizeLinear") ? rounding_of(graph, &site.node) : std::nullopt;
  if (!rounding || !(rounding->scale > 0)) return {};
  if (rounding == dequantized_from(graph, site.node.input(0)))
    return bypass(site, graph.node(site.input(0).producer).input(0));

  // Q, DQ, Relu, Q with one scale: Relu commutes with rounding, so the last Q is enough.
  const Node* relu = graph.producer(site.node.input(0), "Relu");
  if (relu == nullptr || graph.only_reader(relu->output()) == nullptr) return {};
  if (rounding != dequantized_from(graph, relu->input(0)) || graph.only_reader(relu->input(0)) == nullptr)
    return {};
  const ValueId codes = graph.node(graph.value(relu->input(0)).producer).input(0);
  const Node* first = graph.producer(codes, "QuantizeLinear");
  if (rounding != rounding_of(graph, first) || graph.only_reader(codes) == nullptr) return {};
  if (graph.value(first->input(0)).dtype != site.input(0).dtype) return {};
  Patch patch(graph);
  patch.replace(relu->output(), patch.add_node(with_input(*relu, 0, first->input(0))));
  return patch;
}

}  // namespace octavo
