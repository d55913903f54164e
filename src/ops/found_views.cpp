#include "ops/found_views.h"

#include "ops/evaluate.h"
#include "ops/fused.h"
#include "ops/rules.h"

namespace octavo {
namespace {

bool is_late(const Node& node, std::string_view op_name) { return node.late && node.op->name == op_name; }

std::string start_name(const std::string& size) { return size + ".start"; }

// The step along each axis of a late Slice. Empty if the data decides one.
std::optional<Extents> steps_by_axis(const Graph& graph, const Node& node) {
  Extents steps(graph.value(node.input(0)).rank(), 1);
  if (node.input(4) == kNone) return steps;
  if (!graph.constant(node.input(4))) return {};
  const Extents given = to_integers(graph.constant(node.input(4)));
  if (std::ranges::count(given, 1) == std::ssize(given)) return steps;
  const bool listed = node.input(3) != kNone;
  const Extents axes = to_integers(graph.constant(node.input(3)));
  if (listed ? axes.size() != given.size() : given.size() > steps.size()) return {};
  for (size_t i = 0; i < given.size(); ++i) {
    const size_t axis = listed ? resolve_axis(axes[i], static_cast<int>(steps.size())) : i;
    steps[axis] = std::clamp(given[i], -kMaxExtent, kMaxExtent);
  }
  return steps;
}

}  // namespace

bool is_found_view(const Graph& graph, const Node& node) {
  if (node.found.empty()) return false;
  return node.attributes.has(kOnlyMeasures) || found_slicing(graph, node) || is_late(node, "Reshape") ||
         is_late(node, "Squeeze") || is_late(node, "Unsqueeze") || is_late(node, "Expand");
}

std::optional<Slicing> found_slicing(const Graph& graph, const Node& node) {
  const Shape& shape = graph.value(node.output()).shape;
  if (node.is(kTrim)) return Slicing{Shape(shape.size()), Extents(shape.size(), 1)};
  const std::optional<Extents> steps = is_late(node, "Slice") ? steps_by_axis(graph, node) : std::nullopt;
  if (!steps) return {};
  Slicing slicing{Shape(shape.size()), *steps};
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (has_found_size(node, {shape[axis]}))
      slicing.starts[axis] = Dim::symbol(start_name(shape[axis].text()));
  return slicing;
}

std::vector<std::string> names_bound_by(const Node& node) {
  std::vector<std::string> names = node.found;
  if (is_late(node, "Slice"))
    for (const std::string& size : node.found) names.push_back(start_name(size));
  return names;
}

void bind_found_view(const Node& node, const Shape& output, std::span<const Tensor> inputs,
                     Bindings& bindings) {
  Extents sizes, starts;
  try {
    sizes = evaluate(late_outputs(node, inputs, 1)[0].shape);
    if (is_late(node, "Slice")) starts = slice_starts(inputs);
  } catch (const InputError& error) {
    refuse(node.label() + ": " + error.cause(), error.remedy());
  }
  bind_found_sizes(node, output, sizes, bindings);
  for (size_t axis = 0; axis < starts.size(); ++axis)
    if (has_found_size(node, {output[axis]}))
      bindings[start_name(output[axis].text())] = sizes[axis] == 0 ? 0 : starts[axis];
}

}  // namespace octavo
