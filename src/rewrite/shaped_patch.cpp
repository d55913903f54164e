#include "rewrite/shaped_patch.h"

#include "rewrite/rules.h"

namespace octavo {
namespace {

Extents unit_axes(const Shape& shape) {
  Extents axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    if (shape[axis] == 1) axes.push_back(axis);
  return axes;
}

// The axes at which to give `from` axes of size 1 so that it becomes `to`, if that is all it takes.
std::optional<Extents> axes_to_insert(const Shape& from, const Shape& to) {
  Extents axes;
  size_t next = 0;
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (next < from.size() && from[next] == to[axis]) {
      ++next;
    } else if (to[axis] == 1) {
      axes.push_back(axis);
    } else {
      return {};
    }
  }
  return next == from.size() ? std::optional(axes) : std::nullopt;
}

std::set<std::string> symbols_of(const Dim& size) {
  std::set<std::string> names;
  size.collect_symbols(names);
  return names;
}

}  // namespace

Shaped shaped(const Graph& graph, ValueId id) { return {id, graph.value(id).shape}; }

Shape at_rank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

bool stretches(const Shape& from, const Shape& to, size_t ignored) {
  const Shape padded = at_rank(from, to.size());
  for (size_t axis = 0; axis + ignored < to.size(); ++axis)
    if (padded[axis] == 1 && to[axis] != 1) return true;
  return false;
}

bool keeps_matrices(const Shape& from, const Shape& to) {
  return from.size() >= 2 && to.size() >= 2 && std::equal(from.end() - 2, from.end(), to.end() - 2);
}

std::optional<std::vector<int>> axes_kept(const Shape& from, const Shape& to) {
  std::vector<int> kept(to.size(), kNone);
  int next = 0;
  const auto skip_units = [&] {
    while (next < std::ssize(from) && from[next] == 1) ++next;
  };
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    skip_units();
    if (next == std::ssize(from) || from[next] != to[axis]) return {};
    kept[axis] = next++;
  }
  skip_units();
  return next == std::ssize(from) ? std::optional(kept) : std::nullopt;
}

void ShapedPatch::offer(ValueId value) {
  if (value != kNone && !graph_.constant(value)) offered_.push_back(value);
}

void ShapedPatch::offer_inputs_of(const Node& node) {
  for (const ValueId input : node.inputs) offer(input);
}

ValueId ShapedPatch::add(std::string_view op_name, std::vector<ValueId> inputs, Attributes attributes) {
  return add_node(
      make_node(op_name, name_ + "/" + std::string(op_name), std::move(inputs), std::move(attributes)));
}

// A vector of one element, or kNone.
ValueId ShapedPatch::measure(const Dim& size) {
  const auto from_shapes = [&](const std::vector<ValueId>& values) {
    for (const ValueId id : values) {
      const Shape& shape = graph_.value(id).shape;
      const int64_t axis = std::ranges::find(shape, size) - shape.begin();
      if (axis < std::ssize(shape)) return add("Shape", {id}, {{{"start", axis}, {"end", axis + 1}}});
    }
    return kNone;
  };
  if (size.is_constant()) return integers({size.value()});
  if (const ValueId found = from_shapes(graph_.inputs()); found != kNone) return found;
  if (const ValueId found = compute(size); found != kNone) return found;
  for (const ValueId id : offered_) {
    const Value& value = graph_.value(id);
    if (!value.symbolic || value.dtype != DType::kInt64 || value.rank() > 1) continue;
    const int64_t place = std::ranges::find(*value.symbolic, size) - value.symbolic->begin();
    if (place == std::ssize(*value.symbolic)) continue;
    return value.rank() == 0 ? add("Unsqueeze", {id, integers({0})}) : add("Gather", {id, integers({place})});
  }
  return from_shapes(offered_);
}

// As the sum or product of a free dimension and something simpler.
ValueId ShapedPatch::compute(const Dim& size) {
  const std::set<std::string> names = symbols_of(size);
  for (const std::string& name : names) {
    const Dim symbol = Dim::symbol(name);
    const std::optional<Dim> quotient = exact_div(size, symbol);
    if (size == symbol || (!quotient && symbols_of(size - symbol).contains(name))) continue;
    const ValueId first = measure(symbol), rest = measure(quotient ? *quotient : size - symbol);
    return first == kNone || rest == kNone ? kNone : add(quotient ? "Mul" : "Add", {first, rest});
  }
  return kNone;
}

ValueId ShapedPatch::sizes(const Shape& shape) {
  if (is_constant(shape)) return integers(evaluate(shape));
  std::vector<ValueId> parts;
  for (const Dim& size : shape) complete_ = parts.emplace_back(measure(size)) != kNone && complete_;
  return parts.size() == 1 ? parts[0] : add("Concat", parts, {{{"axis", int64_t{0}}}});
}

Shaped ShapedPatch::reshape(const Shaped& x, const Shape& shape) {
  if (x.shape == shape) return x;
  if (const auto axes = axes_to_insert(x.shape, shape))
    return {add("Unsqueeze", {x.id, integers(*axes)}), shape};
  if (const auto axes = axes_to_insert(shape, x.shape))
    return {add("Squeeze", {x.id, integers(*axes)}), shape};
  if (axes_kept(x.shape, shape)) {
    const ValueId bare = add("Squeeze", {x.id, integers(unit_axes(x.shape))});
    return {add("Unsqueeze", {bare, integers(unit_axes(shape))}), shape};
  }
  return {add("Reshape", {x.id, sizes(shape)}, {{{"allowzero", int64_t{1}}}}), shape};
}

Shaped ShapedPatch::expand(const Shaped& x, const Shape& shape) {
  if (x.shape == shape) return x;
  Shape stretched = at_rank(x.shape, shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    stretched[axis] = stretched[axis] == shape[axis] ? 1 : shape[axis];
  return {add("Expand", {x.id, sizes(stretched)}), shape};
}

Shaped ShapedPatch::transpose(const Shaped& x, const Extents& order) {
  if (std::ranges::is_sorted(order)) return x;
  Shape shape;
  for (const int64_t axis : order) shape.push_back(x.shape[axis]);
  return {add("Transpose", {x.id}, {{{"perm", order}}}), shape};
}

std::optional<Patch> ShapedPatch::replacing(ValueId old, ValueId with) {
  if (!complete_ || !can_replace(graph_, old, with)) return {};
  replace(old, with);
  return *this;
}

// A tensor that is measured seems to have a second reader, and keeps the nodes that write it alive.
std::optional<Patch> measure_inputs(const Site& site) {
  if (!site.node.is("Shape") || site.input(0).producer == kNone) return {};
  ShapedPatch patch(site.graph, site.node.name);
  return patch.replacing(site.node.output(), patch.sizes(*site.output().symbolic));
}

}  // namespace octavo
