#include "ops/late.h"

#include <numeric>

#include "graph/inference.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// Shapes are put together by a few nodes.
constexpr int kMostTracedNodes = 256;

bool holds_indices(const Value& value) {
  return value.dtype == DType::kInt64 || value.dtype == DType::kInt32;
}

// Of a value for which fits_symbolic() holds.
PartlyKnown traced_elements(const Graph& graph, const Value& value, int& budget) {
  if (const std::optional<Shape> all = known_elements(value)) return {all->begin(), all->end()};
  PartlyKnown elements;
  if (value.producer != kNone && --budget > 0) {
    const Node& node = graph.node(value.producer);
    const auto is_small = [&](ValueId id) { return id == kNone || fits_symbolic(graph.value(id).shape); };
    const bool joins = node.is("Concat") && value.rank() == 1;
    const bool keeps = node.is("Identity") || node.is("Reshape") || node.is("Squeeze") ||
                       node.is("Unsqueeze") || (node.is("Cast") && value.dtype == DType::kInt64);
    const size_t parts = !std::ranges::all_of(node.inputs, is_small) ? 0 : joins ? node.inputs.size() : keeps;
    for (size_t i = 0; i < parts; ++i) {
      const PartlyKnown part = traced_elements(graph, graph.value(node.inputs[i]), budget);
      elements.insert(elements.end(), part.begin(), part.end());
    }
  }
  elements.resize(product(value.shape).value());
  return elements;
}

}  // namespace

Definition with_late_form(Definition definition, std::initializer_list<int> inputs,
                          void (*rule)(Inference&)) {
  for (const int input : inputs) definition.op.shaping_inputs |= 1U << input;
  definition.op.infer_late = rule;
  return definition;
}

PartlyKnown partly_known(const Inference& node, size_t input) {
  const Value& value = *node.inputs[input];
  require_rank(value, 0, 1);
  if (!is_constant(value.shape)) {
    refuse(describe(value) + " decides a shape, but its own length is not fixed",
           "fix the sizes that it comes from with --shape");
  }
  if (!fits_symbolic(value.shape)) invalid(describe(value) + " has too many elements");
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast): infer_outputs() passes no other kind.
  return partly_known(static_cast<const LateInference&>(node).graph, value);
}

PartlyKnown partly_known(const Graph& graph, const Value& value) {
  int budget = kMostTracedNodes;
  return traced_elements(graph, value, budget);
}

PartlyKnown partly_known_integers(const Inference& node, size_t input) {
  if (!holds_indices(*node.inputs[input])) require_type(*node.inputs[input], DType::kInt64);
  return partly_known(node, input);
}

std::optional<std::vector<int>> known_axes(const Inference& node, size_t input, size_t count) {
  Extents axes;
  if (optional_input(node, input) == nullptr) {
    axes.resize(count);
    std::iota(axes.begin(), axes.end(), 0);
  } else {
    for (const std::optional<Dim>& axis : partly_known_integers(node, input)) {
      if (!axis || !axis->is_constant()) return {};
      axes.push_back(axis->value());
    }
  }
  return resolve_axes(axes, node.inputs[0]->rank());
}

Shape found_shape(const Inference& node, size_t rank) {
  Shape shape(rank);
  std::ranges::generate(shape, node.found_size);
  return shape;
}

void find_sizes_along(Inference& node, const std::vector<bool>& changes) {
  Shape shape = node.inputs[0]->shape;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (changes[axis]) shape[axis] = node.found_size();
  set_output(node, node.inputs[0]->dtype, shape);
}

}  // namespace octavo
