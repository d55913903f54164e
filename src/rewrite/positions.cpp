#include "rewrite/positions.h"

#include <cmath>

#include "ops/rules.h"
#include "rewrite/shaped_patch.h"

namespace octavo {
namespace {

// FP32 counts exactly up to here, and sums and products of a few such numbers cannot overflow.
constexpr int64_t kLargest = 1 << 24;

bool counts_exactly(DType dtype) {
  return dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kFloat32;
}

bool is_modest(const Dim& number) {
  return !number.is_constant() || (number.value() >= -kLargest && number.value() <= kLargest);
}

std::optional<Positions> positions_in(const View& view) {
  if (element_count(view.shape) == 0) return {};
  const auto at = [&](int64_t offset) {
    return visit_dtype(view.dtype,
                       [&]<class T>(T) { return static_cast<double>(static_cast<T*>(view.data)[offset]); });
  };
  const auto whole = [](double x) { return std::abs(x) <= kLargest && x == std::floor(x); };
  if (!whole(at(0))) return {};
  const auto first = static_cast<int64_t>(at(0));
  Extents steps(view.shape.size()), index(view.shape.size());
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (view.shape[axis] == 1) continue;
    if (!whole(at(view.strides[axis]))) return {};
    steps[axis] = static_cast<int64_t>(at(view.strides[axis])) - first;
  }
  do {
    if (at(offset_of(index, view.strides)) != static_cast<double>(first + offset_of(index, steps))) return {};
  } while (next_index(index, view.shape));
  return Positions{first, to_shape(steps)};
}

Positions at_rank(Positions positions, size_t rank) {
  positions.steps.insert(positions.steps.begin(), rank - positions.steps.size(), 0);
  return positions;
}

Positions times(Positions positions, const Dim& factor) {
  positions.first = positions.first * factor;
  for (Dim& step : positions.steps) step = step * factor;
  return positions;
}

Positions sum(const Positions& a, const Positions& b) {
  const size_t rank = std::max(a.steps.size(), b.steps.size());
  Positions result = at_rank(a, rank);
  result.first = a.first + b.first;
  std::ranges::transform(result.steps, at_rank(b, rank).steps, result.steps.begin(), std::plus<>());
  return result;
}

class PositionsReader {
 public:
  explicit PositionsReader(const Graph& graph) : graph_(graph) {}

  std::optional<Positions> read(ValueId id) {
    const Value& value = graph_.value(id);
    if (--visits_left_ < 0 || !counts_exactly(value.dtype)) return {};
    if (value.constant) return positions_in(view_of(value.constant));
    std::optional<Positions> result;
    if (value.symbolic && value.symbolic->size() == 1) {
      result = Positions{value.symbolic->front()};
    } else if (value.producer != kNone) {
      result = read(graph_.node(value.producer));
    }
    if (!result || !is_modest(result->first) || !std::ranges::all_of(result->steps, is_modest)) return {};
    result = at_rank(*result, value.shape.size());
    for (int axis = 0; axis < value.rank(); ++axis)
      if (value.shape[axis] == 1) result->steps[axis] = 0;
    return result;
  }

 private:
  std::optional<Positions> read(const Node& node) {
    const bool views =
        only_reshapes(node) || is_any(node, {"Transpose", "Slice", "Expand", "Cast", "Identity"});
    if (!views && !is_any(node, {"Range", "Add", "Sub", "Mul", "Neg", "GatherElements"})) return {};
    const std::optional<Positions> a = read(node.input(0));
    if (!a) return {};
    if (views) return view(node, *a);
    if (node.is("Neg")) return times(*a, -1);
    if (node.is("GatherElements")) return a->varying_axes().empty() ? a : std::nullopt;
    const std::optional<Positions> b = read(node.inputs.back());
    if (!b) return {};
    if (node.is("Range")) return Positions{a->first, {b->first}};
    if (!node.is("Mul")) return sum(*a, node.is("Sub") ? times(*b, -1) : *b);
    if (a->varying_axes().empty()) return times(*b, a->first);
    return b->varying_axes().empty() ? std::optional(times(*a, b->first)) : std::nullopt;
  }

  std::optional<Positions> view(const Node& node, const Positions& before) const {
    Positions after{before.first};
    if (node.is("Transpose")) {
      for (const int64_t axis : permutation_of(graph_, node)) after.steps.push_back(before.steps[axis]);
    } else if (node.is("Slice")) {
      const std::optional<Slicing> slicing = unclamped_slicing_of(graph_, node);
      if (!slicing) return {};
      for (size_t axis = 0; axis < before.steps.size(); ++axis) {
        after.first = after.first + slicing->starts[axis] * before.steps[axis];
        after.steps.push_back(before.steps[axis] * slicing->steps[axis]);
      }
    } else if (!only_reshapes(node)) {
      return before;
    } else if (!before.varying_axes().empty()) {
      const auto kept = axes_kept(graph_.value(node.input(0)).shape, graph_.value(node.output()).shape);
      if (!kept) return {};
      for (const int axis : *kept) after.steps.push_back(axis == kNone ? 0 : before.steps[axis]);
    }
    return after;
  }

  const Graph& graph_;
  int visits_left_ = 64;
};

}  // namespace

std::vector<int> Positions::varying_axes() const {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(steps); ++axis)
    if (steps[axis] != 0) axes.push_back(axis);
  return axes;
}

std::optional<Positions> positions_of(const Graph& graph, ValueId id) {
  return PositionsReader(graph).read(id);
}

std::optional<Positions> positions_of(const Graph& graph, ValueId id, int64_t place) {
  const Value& value = graph.value(id);
  if (value.constant) {
    View view = view_of(value.constant);
    view.data = static_cast<char*>(view.data) + place * size_of(view.dtype);
    view.shape.pop_back();
    view.strides.pop_back();
    return positions_in(view);
  }
  if (const Node* concat = graph.producer(id, "Concat")) {
    if (resolve_axis(concat->attributes.integer("axis"), value.rank()) != value.rank() - 1) return {};
    for (const ValueId part : concat->inputs)
      if (graph.value(part).shape.back() != 1) return {};
    return positions_of(graph, concat->inputs[place], 0);
  }
  std::optional<Positions> positions = positions_of(graph, id);
  if (!positions) return {};
  positions->first = positions->first + positions->steps.back() * place;
  positions->steps.pop_back();
  return positions;
}

std::optional<Positions> margin_of(const Graph& graph, const Node& comparison) {
  if (!is_any(comparison, {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})) return {};
  const int larger = comparison.op->name.starts_with("Less") ? 1 : 0;
  const std::optional<Positions> high = positions_of(graph, comparison.input(larger));
  const std::optional<Positions> low = positions_of(graph, comparison.input(1 - larger));
  if (!high || !low) return {};
  Positions margin = sum(*high, times(*low, -1));
  if (!comparison.op->name.ends_with("Equal")) margin.first = margin.first - 1;
  return margin;
}

std::optional<Slicing> unclamped_slicing_of(const Graph& graph, const Node& slice) {
  std::optional<Slicing> slicing = slicing_of(graph, slice);
  if (!slicing) return {};
  const Shape starts = required_elements(graph.value(slice.input(1)));
  const Extents axes = slice.input(3) == kNone ? Extents() : required_integers(graph.value(slice.input(3)));
  for (int i = 0; i < std::ssize(starts); ++i) {
    const int axis = axes.empty() ? i : resolve_axis(axes[i], graph.value(slice.input(0)).rank());
    if (slicing->steps[axis] > 0 && starts[i].never_negative() && is_modest(starts[i]))
      slicing->starts[axis] = starts[i];
  }
  return slicing;
}

}  // namespace octavo
