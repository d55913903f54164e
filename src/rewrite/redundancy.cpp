// Removes nodes that do nothing, or do what another has done.
#include "ops/geometry.h"
#include "rewrite/rounding.h"
#include "rewrite/rules.h"
#include "rewrite/shaped_patch.h"

namespace octavo {
namespace {

std::optional<Patch> bypass(const Site& site, ValueId with) {
  if (!can_replace(site.graph, site.node.output(), with)) return {};
  Patch patch(site.graph);
  patch.replace(site.node.output(), with);
  return patch;
}

bool does_nothing(const Site& site) {
  const Node& node = site.node;
  if (node.inputs.empty() || node.outputs.size() != 1) return false;
  if (site.input(0).dtype != site.output().dtype || site.input(0).shape != site.output().shape) return false;
  if (node.is("Transpose")) return std::ranges::is_sorted(permutation_of(site.graph, node));
  if (node.is("Pad")) return all_equal(site.graph.constant(node.input(1)), 0);
  if (node.is("Mul") || node.is("Div")) return all_equal(site.graph.constant(node.input(1)), 1);
  if (node.is("Concat")) return node.inputs.size() == 1;
  if (node.is("Slice")) return node.input(4) == kNone || all_equal(site.graph.constant(node.input(4)), 1);
  return only_reshapes(node) || node.is("Identity") || node.is("Cast") || node.is("Expand");
}

bool same_work(const Graph& graph, const Node& a, const Node& b) {
  if (a.op != b.op) return false;
  if (const auto rounding = rounding_of(graph, &a))
    return a.input(0) == b.input(0) && rounding == rounding_of(graph, &b) &&
           graph.value(a.output()).dtype == graph.value(b.output()).dtype;
  return a.attributes == b.attributes && std::ranges::equal(a.inputs, b.inputs, [&](ValueId x, ValueId y) {
           return x == y || (graph.constant(x) && identical(graph.constant(x), graph.constant(y)));
         });
}

// Float arithmetic is left as the user wrote it, since each copy can fuse with its own reader.
bool may_merge(const Site& site) {
  const Node& node = site.node;
  if (node.op->role == QuantRole::kQuantizer || only_rearranges(node)) return true;
  if (node.op->role == QuantRole::kProduct || node.notes.no_fuse || node.notes.precision ||
      node.notes.output_precision)
    return false;
  return !is_float(site.output().dtype) || node.notes.origins.empty() ||
         is_any(node, {"Slice", "Expand", "Where", "Cast"});
}

// How many of the Concat's inputs, from `first` on, are the pieces of one tensor in their order; 0 if they
// are not.
size_t pieces_at(const Graph& graph, const Node& concat, size_t first) {
  const Node* leading = graph.producer(concat.input(first), "Slice");
  if (leading == nullptr) return 0;
  const Shape& whole = graph.value(leading->input(0)).shape;
  const size_t axis = (concat.attributes.integer("axis") + whole.size()) % whole.size();
  Shape start(whole.size());
  for (size_t i = first; i < concat.inputs.size(); ++i) {
    const Node* slice = graph.producer(concat.input(i), "Slice");
    const auto slicing =
        slice != nullptr && slice->input(0) == leading->input(0) ? slicing_of(graph, *slice) : std::nullopt;
    if (!slicing || slicing->starts != start || slicing->steps != Extents(whole.size(), 1)) return 0;
    Shape covered = graph.value(concat.input(i)).shape;
    covered[axis] = start[axis] = start[axis] + covered[axis];
    if (covered == whole) return i + 1 - first;
  }
  return 0;
}

}  // namespace

// A Split whose parts meet again in a Concat. The whole can be written in place there, and the parts cannot.
std::optional<Patch> rejoin_slices(const Site& site) {
  for (size_t i = 0; site.node.is("Concat") && i < site.node.inputs.size(); ++i) {
    const auto pieces = static_cast<ptrdiff_t>(pieces_at(site.graph, site.node, i));
    if (pieces == 0) continue;
    Node joined = with_input(site.node, i, site.graph.node(site.input(i).producer).input(0));
    const auto first = joined.inputs.begin() + static_cast<ptrdiff_t>(i);
    joined.inputs.erase(first + 1, first + pieces);
    Patch patch(site.graph);
    patch.replace(site.node.output(), patch.add_node(joined));
    return patch;
  }
  return {};
}

std::optional<Patch> drop_identity(const Site& site) {
  return does_nothing(site) ? bypass(site, site.node.input(0)) : std::nullopt;
}

// Exporters give each reader of a tensor a Q/DQ pair or a Transpose of its own, and each layer its own mask.
std::optional<Patch> merge_twins(const Site& site) {
  const Node& node = site.node;
  if (node.outputs.size() != 1 || node.inputs.empty() || !may_merge(site)) return {};
  const auto computed =
      std::ranges::find_if(node.inputs, [&](ValueId id) { return id != kNone && !site.graph.constant(id); });
  const std::span<const NodeId> readers =
      site.graph.value(computed != node.inputs.end() ? *computed : node.input(0)).readers;
  constexpr size_t kMostCompared = 1024;  // Or a tensor's thousands of slices would take quadratic time.
  for (const NodeId reader : readers.first(std::min(readers.size(), kMostCompared))) {
    const Node& twin = site.graph.node(reader);
    if (reader < site.id && same_work(site.graph, node, twin)) return bypass(site, twin.output());
  }
  return {};
}

std::optional<Patch> merge_views(const Site& site) {
  const Graph& graph = site.graph;
  if (!only_rearranges(site.node) || site.input(0).producer == kNone) return {};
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

// Squeezes and Unsqueezes in a row are left alone: they keep axes, which other rules follow.
std::optional<Patch> merge_reshapes(const Site& site) {
  const Graph& graph = site.graph;
  if (!only_reshapes(site.node) || site.input(0).producer == kNone || site.output().symbolic) return {};
  const Node& first = graph.node(site.input(0).producer);
  if (!only_reshapes(first) || graph.only_reader(first.output()) == nullptr) return {};
  if (!is_any(first, {"Reshape", "Flatten"}) && !is_any(site.node, {"Reshape", "Flatten"})) return {};
  const Shape& source = graph.value(first.input(0)).shape;
  if (product(source) != product(site.output().shape)) return {};
  ShapedPatch patch(graph, site.node.name);
  patch.offer(site.node.input(1));
  patch.offer_inputs_of(first);
  patch.alias(first.input(0), site.input(0).name);
  return patch.replacing(site.node.output(), patch.reshape({first.input(0), source}, site.output().shape).id);
}

std::optional<Patch> drop_repeated_rounding(const Site& site) {
  const Graph& graph = site.graph;
  const auto rounding = site.node.is("QuantizeLinear") ? rounding_of(graph, &site.node) : std::nullopt;
  if (!rounding || !(rounding->scale > 0)) return {};
  if (rounding == dequantized_from(graph, site.node.input(0)))
    return bypass(site, graph.node(site.input(0).producer).input(0));

  // Q, DQ and Q again on one grid, signed or not, and perhaps with a Relu between, which commutes with
  // rounding. The last Q is enough.
  const Node* relu = graph.producer(site.node.input(0), "Relu");
  const ValueId rounded = relu != nullptr ? relu->input(0) : site.node.input(0);
  const std::optional<Rounding> earlier = dequantized_from(graph, rounded);
  if (!earlier || earlier->scale != rounding->scale) return {};
  if (earlier->zero_point - earlier->lowest() != rounding->zero_point - rounding->lowest()) return {};
  const ValueId codes = graph.node(graph.value(rounded).producer).input(0);
  const Node* first = graph.producer(codes, "QuantizeLinear");
  if (earlier != rounding_of(graph, first) || graph.value(first->input(0)).dtype != site.input(0).dtype)
    return {};
  for (const ValueId value : {codes, rounded, site.node.input(0)})
    if (graph.only_reader(value) == nullptr) return {};
  Patch patch(graph);
  if (relu != nullptr) {
    patch.replace(relu->output(), patch.add_node(with_input(*relu, 0, first->input(0))));
  } else {
    patch.rewire(site.id, 0, first->input(0));
  }
  return patch;
}

}  // namespace octavo
