// Slice, and Split, which becomes a Slice for each part.
#include <numeric>

#include "graph/found.h"
#include "ops/arithmetic.h"
#include "ops/geometry.h"
#include "ops/late.h"
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

struct Bounds {
  Shape starts, ends;
  Extents axes, steps;    // Empty for their defaults.
  bool of_table = false;  // What they cut may be a table of positions or a mask.
};

struct Cut {
  Slicing slicing;
  Shape sizes;
};

// A start or an end as a position in [lowest, highest].
Dim position_of(const Dim& given, const Dim& length, const Dim& lowest, const Dim& highest, bool of_table,
                std::vector<Assumption>& assumptions) {
  // Exporters write "to the end" as a huge number, and no axis is that long.
  if (given.is_constant() && given.value() >= kMaxExtent) return highest;
  if (given.is_constant() && given.value() <= -kMaxExtent) return lowest;
  if (is_from_data(given)) {
    // Nothing may be assumed of what the data decides.
    const Dim is_negative = given.never_negative() ? Dim(0) : min_of(max_of(Dim(0) - given, 0), 1);
    return min_of(max_of(given + is_negative * length, lowest), highest);
  }
  const bool from_end = !given.never_negative() && (Dim(0) - given).never_negative();
  assume_not_negative(from_end ? Dim(-1) - given : given, assumptions, "its bounds to keep their signs");
  if (of_table && !given.is_constant() && length.is_constant() && length.value() > 1 && highest == length) {
    // This cuts a table of positions to a sequence's length. Were it to stop at the table's end, nothing
    // could prove the two lengths equal, and the failure would come later and say less.
    const Dim reach = from_end ? Dim(0) - given : given;
    assume_not_negative(length - reach, assumptions,
                        fmt::format("{} to be at most {}", printable(reach.text()), length.value()));
    return from_end ? given + length : given;
  }
  if (from_end) return max_of(given + length, lowest);
  return given == Dim(0) && highest == length ? given : min_of(given, highest);
}

bool takes_first_or_last(const Dim& start, const Dim& end) {
  return (start == Dim(0) && end == Dim(1)) ||
         (start == Dim(-1) && end.is_constant() && end.value() >= kMaxExtent);
}

Cut cut(const Shape& input, Bounds bounds, std::vector<Assumption>& assumptions) {
  const size_t count = bounds.starts.size();
  if (bounds.steps.empty()) bounds.steps.assign(count, 1);
  if (bounds.axes.empty()) {
    bounds.axes.resize(count);
    std::iota(bounds.axes.begin(), bounds.axes.end(), 0);
  }
  if (bounds.ends.size() != count || bounds.axes.size() != count || bounds.steps.size() != count) {
    invalid("its starts, ends, axes and steps differ in length");
  }
  const std::vector<int> axes = resolve_axes(bounds.axes, static_cast<int>(input.size()));
  Cut result{{Shape(input.size()), Extents(input.size(), 1)}, input};
  for (size_t i = 0; i < count; ++i) {
    const int64_t step = std::clamp(bounds.steps[i], -kMaxExtent, kMaxExtent);
    if (step == 0) invalid("it has a step of 0");
    const Dim& length = input[axes[i]];
    if (!length.is_constant() && !is_from_data(length) && step > 0 &&
        takes_first_or_last(bounds.starts[i], bounds.ends[i])) {
      // Only a size that is surely 1 broadcasts.
      assume_not_negative(length - 1, assumptions,
                          fmt::format("axis {} of its input not to be empty", axes[i]));
      result.slicing.starts[axes[i]] = bounds.starts[i] == Dim(0) ? Dim(0) : length - 1;
      result.sizes[axes[i]] = 1;
      continue;
    }
    const Dim highest = step > 0 ? length : length - 1;
    const Dim start = position_of(bounds.starts[i], length, 0, highest, bounds.of_table, assumptions);
    const Dim end =
        position_of(bounds.ends[i], length, step > 0 ? 0 : -1, highest, bounds.of_table, assumptions);
    const Dim distance = length == Dim(0) ? length : max_of(step > 0 ? end - start : start - end, Dim(0));
    result.slicing.starts[axes[i]] = start;
    result.slicing.steps[axes[i]] = step;
    result.sizes[axes[i]] = floor_div(distance + (std::abs(step) - 1), Dim(std::abs(step)));
  }
  return result;
}

Bounds bounds_of(const Value& input, const Value& starts, const Value& ends, const Value* axes,
                 const Value* steps) {
  return {required_elements(starts), required_elements(ends), axes ? required_integers(*axes) : Extents(),
          steps ? required_integers(*steps) : Extents(), input.constant || !is_float(input.dtype)};
}

Cut cut(Inputs inputs) {
  const auto list = [&](size_t index) {
    return optional_input(inputs, index) ? to_integers(inputs[index]) : Extents();
  };
  std::vector<Assumption> none;
  return cut(to_shape(inputs[0].shape()), {to_shape(list(1)), to_shape(list(2)), list(3), list(4)}, none);
}

void reference_slice(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  const Cut taken = cut(inputs);
  View view = view_of(inputs[0]);
  view.data = static_cast<char*>(view.data) +
              offset_of(evaluate(taken.slicing.starts), view.strides) * size_of(view.dtype);
  view.shape = evaluate(taken.sizes);
  check(view.shape == outputs[0].shape(), "a Slice's shape rule and its arithmetic disagree");
  for (size_t axis = 0; axis < view.shape.size(); ++axis) view.strides[axis] *= taken.slicing.steps[axis];
  copy(view, view_of(outputs[0]));
}

void infer_slice(Inference& node) {
  const Value& input = *node.inputs[0];
  const Bounds bounds =
      bounds_of(input, *node.inputs[1], *node.inputs[2], optional_input(node, 3), optional_input(node, 4));
  set_output(node, input.dtype, cut(input.shape, bounds, node.assumptions).sizes);
  move_symbolic(node, reference_slice);
}

void infer_late_slice(Inference& node) {
  const size_t count = partly_known_integers(node, 1).size();
  const std::optional<std::vector<int>> axes = known_axes(node, 3, count);
  std::vector<bool> changes(node.inputs[0]->rank(), !axes);
  for (const int axis : axes.value_or(std::vector<int>())) changes[axis] = true;
  find_sizes_along(node, changes);
}

void import_slice(Import& node) {
  node.move_to_input("starts", 1);
  node.move_to_input("ends", 2);
  node.move_to_input("axes", 3);
  node.keep();
}

// The sizes of a Split's outputs, each as a vector of one element.
std::vector<ValueId> split_sizes(Import& node, int axis) {
  const auto parts = static_cast<int64_t>(node.output_count());
  const Dim length = node.value(node.input(0)).shape[axis];
  if (node.take_integer("num_outputs", parts) != parts) invalid("num_outputs is not its number of outputs");
  if (!node.has_input(1)) {
    if (node.opset() < 18 && length.is_constant() && length.value() % parts != 0) {
      invalid(fmt::format("a size of {} does not divide into {} parts", length.value(), parts));
    }
    // Rounded up; the last Slice stops at the end of the axis.
    const ValueId rounded =
        node.step("Add", {size_along(node, node.input(0), axis), node.integers("rounding", {parts - 1})});
    std::vector<ValueId> sizes(parts, node.step("Div", {rounded, node.integers("parts", {parts})}));
    return sizes;
  }
  const Value split = node.value(node.input(1));
  if (split.shape != Shape{parts}) invalid(describe(split) + " must have a size for each output");
  if (split.constant && length.is_constant()) {
    int64_t total = 0;
    for (const int64_t size : to_integers(split.constant))
      total += size < 0 ? kMaxExtent : std::min(size, kMaxExtent);
    if (total != length.value()) invalid(fmt::format("its parts do not add up to {}", length.value()));
  }
  std::vector<ValueId> sizes(parts);
  for (int64_t i = 0; i < parts; ++i)
    sizes[i] = node.step("Gather", {node.input(1), node.integers("part", {i})});
  return sizes;
}

void import_split(Import& node) {
  node.move_to_input("split", 1);
  const int axis = resolve_axis(node.take_integer("axis", 0), node.value(node.input(0)).rank());
  const std::vector<ValueId> sizes = split_sizes(node, axis);
  const ValueId axes = node.integers("axes", {axis});
  ValueId start = node.integers("starts", {0});
  for (size_t output = 0; output < sizes.size(); ++output) {
    const ValueId end = node.step("Add", {start, sizes[output]});
    node.finish("Slice", {node.input(0), start, end, axes}, node.attributes, output);
    start = end;
  }
}

}  // namespace

std::optional<Slicing> slicing_of(const Graph& graph, const Node& node) {
  if (node.late) return {};
  const Bounds bounds =
      bounds_of(graph.value(node.input(0)), graph.value(node.input(1)), graph.value(node.input(2)),
                optional_input(graph, node, 3), optional_input(graph, node, 4));
  std::vector<Assumption> already_on_the_node;
  return cut(graph.value(node.input(0)).shape, bounds, already_on_the_node).slicing;
}

Extents slice_starts(Inputs inputs) { return evaluate(cut(inputs).slicing.starts); }

void define_slices(Catalog& catalog) {
  catalog.push_back(
      with_late_form({{"Slice", 3, 5, QuantRole::kMoves, infer_slice, reference_slice, import_slice}},
                     {1, 2, 3, 4}, infer_late_slice));
  catalog.push_back(spelled_out("Split", 2, import_split));
}

}  // namespace octavo
