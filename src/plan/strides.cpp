#include "plan/strides.h"

#include <numeric>

#include "graph/found.h"

namespace octavo {

Order row_major(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order channels_last(size_t rank) {
  Order order = row_major(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Shape strides_for(const Shape& shape, const Order& order, int64_t unit) {
  Shape strides(shape.size());
  Dim stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride = stride * shape[order[i]];
    if (i + 1 == order.size() && stride.is_constant()) stride = round_up(stride.value(), unit);
  }
  return strides;
}

Bindings ample_sizes(const Shape& dims, const Shape& sizes, int64_t least) {
  constexpr int64_t kEnough = 2048;  // A speech model takes 320 samples for a frame.
  std::set<std::string> names;
  for (const Shape* list : {&dims, &sizes})
    for (const Dim& dim : *list) dim.collect_symbols(names);
  Bindings bindings;
  const auto is_tiny = [&](const Dim& size) { return !size.is_constant() && size.evaluate(bindings) <= 1; };
  for (int64_t size = least;; size *= 4) {
    for (const std::string& name : names) bindings[name] = size;
    if (size >= kEnough || std::ranges::none_of(sizes, is_tiny)) return bindings;
  }
}

Order order_of(const Shape& shape, const Shape& strides) {
  const Extents steps = evaluate(strides, ample_sizes(strides, shape, 256));
  Order order = row_major(shape.size());
  // Of two axes with one stride, one has size 1. It goes inside, as a single channel does.
  std::ranges::stable_sort(order, std::greater<>(),
                           [&](int axis) { return std::pair(std::abs(steps[axis]), shape[axis] != 1); });
  return order;
}

std::optional<Shape> reshaped_strides(const Shape& shape, const Shape& strides, const Shape& to) {
  // Axes that follow each other in memory form a run, which can be cut anywhere. Innermost first.
  struct Run {
    Dim size, stride;
  };
  std::vector<Run> runs;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (!runs.empty() && strides[axis] == runs.back().size * runs.back().stride) {
      runs.back().size = runs.back().size * shape[axis];
    } else {
      runs.push_back({shape[axis], strides[axis]});
    }
  }
  if (runs.empty()) runs.push_back({1, 1});

  Shape result(to.size());
  size_t run = 0;
  Dim covered = 1;
  for (size_t axis = to.size(); axis-- > 0;) {
    result[axis] = runs[run].stride * covered;
    covered = covered * to[axis];
    if (run + 1 == runs.size()) continue;  // The outermost run takes all that is left.
    if (covered == runs[run].size) {
      ++run;
      covered = 1;
    } else if (!exact_div(runs[run].size, covered)) {
      return {};
    }
  }
  if (run + 1 < runs.size()) return {};
  return result;
}

std::optional<Operand> as_image(Operand operand, const Order& order, int alignment, bool owns_padding) {
  const int64_t unit = divide_up(alignment, static_cast<int64_t>(size_of(operand.dtype)));
  const int channel_axis = order.back();
  const int64_t channels = operand.shape[channel_axis].value();
  if (channels != 1 && operand.strides[channel_axis] != 1) return {};
  if (!exact_div(operand.offset, unit) || (!owns_padding && channels % unit != 0)) return {};

  const auto innermost =
      std::find_if(order.rbegin() + 1, order.rend(), [&](int axis) { return operand.shape[axis] != 1; });
  const Dim pitch = innermost == order.rend() ? round_up(channels, unit) : operand.strides[*innermost];
  if (!pitch.is_constant() || pitch.value() < channels || pitch.value() % unit != 0) return {};
  Shape padded = operand.shape;
  padded[channel_axis] = pitch;
  const Shape strides = strides_for(padded, order);
  for (size_t axis = 0; axis < strides.size(); ++axis)
    if (operand.shape[axis] != 1 && operand.strides[axis] != strides[axis]) return {};
  operand.strides = strides;
  return operand;
}

std::optional<Operand> as_rows(Operand operand, int alignment) {
  const int64_t unit = divide_up(alignment, static_cast<int64_t>(size_of(operand.dtype)));
  const size_t last = operand.shape.size() - 1;
  if ((operand.shape[last] != 1 && operand.strides[last] != 1) || !exact_div(operand.offset, unit)) return {};
  operand.strides[last] = 1;
  for (size_t axis = 0; axis < last; ++axis) {
    if (exact_div(operand.strides[axis], unit)) continue;
    if (operand.shape[axis] != 1) return {};
    operand.strides[axis] = round_up(operand.shape[last].value(), unit);
  }
  return operand;
}

Operand broadcast(Operand operand, const Shape& shape) {
  const size_t missing = shape.size() - operand.shape.size();
  operand.strides.insert(operand.strides.begin(), missing, 0);
  for (size_t axis = missing; axis < shape.size(); ++axis) {
    const Dim& size = operand.shape[axis - missing];
    if (size == 1) operand.strides[axis] = 0;
    // Whether it is 1 is not known yet, so the stride's formula has to say.
    if (!size.is_constant() && size != shape[axis] && is_from_data({size, shape[axis]}))
      operand.strides[axis] = operand.strides[axis] * min_of(max_of(size - 1, 0), 1);
  }
  operand.shape = shape;
  return operand;
}

bool same_place(const Operand& a, const Operand& b) {
  if (a.storage != b.storage || a.dtype != b.dtype || a.offset != b.offset) return false;
  for (size_t axis = 0; axis < a.shape.size(); ++axis)
    if (a.shape[axis] != 1 && a.strides[axis] != b.strides[axis]) return false;
  return true;
}

}  // namespace octavo
