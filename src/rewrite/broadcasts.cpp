// Keeps tensors at the smallest shape that holds their values. Exporters stretch a padding mask to
// [batch, 1, queries, keys] and then compute on it; here the stretching moves down until broadcasting does
// it.
#include "ops/rules.h"
#include "rewrite/positions.h"
#include "rewrite/repeats.h"
#include "rewrite/rules.h"
#include "rewrite/shaped_patch.h"

namespace octavo {
namespace {

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  std::vector<Assumption> made_again_by_the_node;
  return broadcast(a, b, made_again_by_the_node);
}

// Replaces the site's result by `small`, stretched to its shape.
std::optional<Patch> stretch(const Site& site, ShapedPatch& patch, const Shaped& small) {
  // Of two sizes that are assumed equal, the nodes below have to keep seeing the same one.
  if (broadcast_shapes(small.shape, site.output().shape) != site.output().shape) return {};
  patch.offer_inputs_of(site.node);
  return patch.replacing(site.node.output(), patch.expand(small, site.output().shape).id);
}

// With size 1 along `axis`, if it does not vary there.
Tensor narrowed(const Tensor& constant, int axis) {
  if (!repeats_along(constant, axis)) return constant;
  View first = view_of(constant);
  first.shape[axis] = 1;
  return to_tensor(first);
}

std::optional<Patch> sink_below_arithmetic(const Site& site) {
  const Graph& graph = site.graph;
  ShapedPatch patch(graph, site.node.name);
  Node small = site.node;
  Shape shape(site.output().rank(), 1);
  size_t rank = 0;
  for (ValueId& input : small.inputs) {
    if (input == kNone) continue;
    if (const Node* expand = graph.producer(input, "Expand")) {
      patch.offer_inputs_of(*expand);
      patch.alias(expand->input(0), graph.value(input).name);
      input = expand->input(0);
    }
    rank = std::max(rank, graph.value(input).shape.size());
    if (!graph.constant(input)) shape = broadcast_shapes(shape, graph.value(input).shape);
  }
  // With fixed sizes, an Expand has been folded into its constant.
  const Shape computed = shape;
  for (ValueId& input : small.inputs) {
    Tensor constant = graph.constant(input);
    if (!constant) continue;
    const int64_t size = constant.size();
    for (int axis = 0; axis < constant.rank() && size > 0; ++axis)
      if (constant.shape()[axis] > 1 && computed[computed.size() - constant.rank() + axis] == 1)
        constant = narrowed(constant, axis);
    if (constant.size() < size) input = patch.add_constant(graph.value(input).name, constant);
    shape = broadcast_shapes(shape, to_shape(constant.shape()));
  }
  if (small.inputs == site.node.inputs) return {};
  shape.erase(shape.begin(), shape.end() - static_cast<ptrdiff_t>(rank));
  return stretch(site, patch, {patch.add_node(small), shape});
}

std::optional<Patch> sink_below_view(const Site& site, const Node& expand) {
  ShapedPatch patch(site.graph, site.node.name);
  patch.offer_inputs_of(expand);
  const Shape &from = site.input(0).shape, &to = site.output().shape;
  Shaped source = shaped(site.graph, expand.input(0));
  Shape shape = at_rank(source.shape, from.size());
  if (site.node.is("Expand")) return stretch(site, patch, source);
  if (site.node.is("Slice")) {
    // The Slice moves up if it cuts only axes that were not stretched, and goes if it cuts no others.
    const std::optional<Slicing> slicing = slicing_of(site.graph, site.node);
    if (!slicing) return {};
    source = patch.reshape(source, shape);
    bool cuts_stretched = false, cuts_data = false;
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis] == to[axis] && slicing->steps[axis] == 1) continue;
      if (shape[axis] != 1 && shape[axis] != from[axis]) return {};
      (shape[axis] == 1 ? cuts_stretched : cuts_data) = true;
      if (shape[axis] != 1) shape[axis] = to[axis];
    }
    if (cuts_stretched && cuts_data) return {};
    return stretch(site, patch,
                   cuts_data ? Shaped{patch.add_node(with_input(site.node, 0, source.id)), shape} : source);
  }
  const std::optional<std::vector<int>> kept = axes_kept(from, to);
  if (!kept) return {};
  Shape viewed;
  for (const int axis : *kept) viewed.push_back(axis == kNone ? 1 : shape[axis]);
  return stretch(site, patch, patch.reshape(source, viewed));
}

// The least of the numbers, where there are any.
std::optional<Dim> lowest_of(const Positions& positions, const Shape& shape, int64_t sign) {
  Dim lowest = positions.first * sign;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim step = positions.steps[axis] * sign;
    if (step.never_negative()) continue;
    if (!(0 - step).never_negative()) return {};
    lowest = lowest + step * (shape[axis] - 1);
  }
  return lowest;
}

// The input that the node passes on whatever the other inputs hold, or kNone.
ValueId passed_input(const Graph& graph, const Node& node) {
  const auto holds = [&](size_t index, float value) {
    return all_equal(graph.constant(node.input(index)), value);
  };
  if (node.is("Where")) return holds(0, 1) ? node.input(1) : holds(0, 0) ? node.input(2) : kNone;
  const bool logical = is_any(node, {"And", "Or"});
  if (!logical && !is_any(node, {"Add", "Mul"})) return kNone;
  const float neutral = is_any(node, {"And", "Mul"}) ? 1 : 0;
  for (size_t side = 0; side < 2; ++side) {
    // A bias of zeros is still the user's node, and costs nothing in its product.
    const Tensor constant = graph.constant(node.input(side));
    if ((logical || constant.size() == 1 || constant.rank() > 1) && holds(side, neutral))
      return node.input(1 - side);
    if (logical && holds(side, 1 - neutral)) return node.input(side);
  }
  return kNone;
}

}  // namespace

std::optional<Patch> fill_as_expand(const Site& site) {
  if (!site.node.is("ConstantOfShape")) return {};
  const Attributes& attributes = site.node.attributes;
  const Tensor fill = attributes.has("value") ? attributes.tensor("value") : Tensor(DType::kFloat32, {});
  Patch patch(site.graph);
  Node expand =
      part_of(site.node, "Expand",
              {patch.add_constant(site.node.name + "_fill", fill.reshaped({})), site.node.input(0)});
  expand.name = site.node.name;
  patch.replace(site.node.output(), patch.add_node(expand));
  return patch;
}

std::optional<Patch> sink_expand(const Site& site) {
  const Node& node = site.node;
  if (site.output().symbolic) return {};
  if ((node.op->elementwise != nullptr && !node.is("PRelu")) || node.is("Cast"))
    return sink_below_arithmetic(site);
  const Node* expand = site.graph.producer(node.input(0), "Expand");
  const bool views = only_reshapes(node) || is_any(node, {"Slice", "Expand"});
  return expand != nullptr && views ? sink_below_view(site, *expand) : std::nullopt;
}

std::optional<Patch> decide_comparison(const Site& site) {
  const std::optional<Positions> margin =
      site.output().symbolic ? std::nullopt : margin_of(site.graph, site.node);
  if (!margin) return {};
  for (const bool truth : {true, false}) {
    const std::optional<Dim> lowest = lowest_of(*margin, site.output().shape, truth ? 1 : -1);
    if (!lowest || !(*lowest - (truth ? 0 : 1)).never_negative()) continue;
    ShapedPatch patch(site.graph, site.node.name);
    const Tensor answer = integer_tensor({}, {truth ? 1 : 0}, DType::kBool);
    return stretch(site, patch, {patch.add_constant(site.output().name, answer), {}});
  }
  return {};
}

std::optional<Patch> drop_neutral(const Site& site) {
  const ValueId passed = site.output().symbolic ? kNone : passed_input(site.graph, site.node);
  if (passed == kNone) return {};
  ShapedPatch patch(site.graph, site.node.name);
  return stretch(site, patch, shaped(site.graph, passed));
}

}  // namespace octavo
