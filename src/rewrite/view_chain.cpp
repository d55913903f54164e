#include "rewrite/view_chain.h"

#include <utility>

namespace octavo {

std::vector<const Node*> views_before(const Graph& graph, ValueId value) {
  std::vector<const Node*> views;
  while (graph.value(value).producer != kNone) {
    const Node& view = graph.node(graph.value(value).producer);
    if (!only_rearranges(view)) break;
    if (!views.empty() && sole_reader(graph, value) == nullptr) break;
    views.insert(views.begin(), &view);
    value = view.input(0);
  }
  return views;
}

std::optional<ViewChain> ViewChain::of(const Graph& graph, ValueId source,
                                       std::span<const Node* const> views) {
  ViewChain chain;
  const Shape& shape = graph.value(source).shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0) return {};
    chain.axes_.push_back(shape[axis] == 1 ? Axis() : Axis{{shape[axis], axis, axis}});
    chain.source_order_.push_back(axis);
  }
  int transposes = 0;
  for (const Node* view : views) {
    transposes += view->is("Transpose") ? 1 : 0;
    chain.tangled_ = chain.tangled_ || transposes > 1 ||
                     std::ranges::any_of(chain.axes_, [](const Axis& axis) { return axis.size() > 1; });
    if (view->is("Transpose")) {
      std::vector<Axis> moved;
      for (const int64_t axis : permutation_of(graph, *view)) moved.push_back(chain.axes_[axis]);
      chain.axes_ = std::move(moved);
    } else if (!chain.reshape(graph.value(view->output()).shape)) {
      return {};
    }
  }
  return chain;
}

// Deals the parts out again, from the innermost.
bool ViewChain::reshape(const Shape& shape) {
  Axis parts;
  for (const Axis& axis : axes_) parts.insert(parts.end(), axis.begin(), axis.end());
  axes_.assign(shape.size(), {});
  for (size_t axis = shape.size(); axis-- > 0;) {
    for (Dim wanted = shape[axis]; wanted != 1;) {
      if (parts.empty()) return false;
      Part taken = parts.back();
      if (const std::optional<Dim> rest = exact_div(wanted, taken.size)) {
        wanted = *rest;
        parts.pop_back();
      } else if (const std::optional<Dim> outer = exact_div(taken.size, wanted)) {
        parts.back().size = *outer;
        taken = {std::exchange(wanted, 1), taken.source_axis, static_cast<int>(source_order_.size())};
        source_order_.insert(std::ranges::find(source_order_, parts.back().id) + 1, taken.id);
      } else {
        return false;
      }
      axes_[axis].insert(axes_[axis].begin(), taken);
    }
  }
  return parts.empty();
}

void ViewChain::drop_last_part(int axis) { axes_[axis].pop_back(); }

Shaped ViewChain::add(ShapedPatch& patch, const Shaped& source) const {
  Shape cut, joined;
  Axis parts;
  for (const Axis& axis : axes_) {
    parts.insert(parts.end(), axis.begin(), axis.end());
    joined.emplace_back(1);
    for (const Part& part : axis) joined.back() = joined.back() * part.size;
  }
  Extents order(parts.size());
  for (const int id : source_order_) {
    const auto part = std::ranges::find(parts, id, &Part::id);
    if (part == parts.end()) continue;
    order[part - parts.begin()] = std::ssize(cut);
    cut.push_back(part->size);
  }
  if (std::ranges::is_sorted(order)) return patch.reshape(source, joined);
  return patch.reshape(patch.transpose(patch.reshape(source, cut), order), joined);
}

}  // namespace octavo
