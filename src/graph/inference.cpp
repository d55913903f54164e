#include "graph/inference.h"

#include <algorithm>

#include "graph/found.h"

namespace octavo {
namespace {

bool has_unknown_elements(const Value& value) {
  const bool empty = is_constant(value.shape) && std::ranges::count(value.shape, Dim(0)) > 0;
  return !value.constant && !value.symbolic && !empty;
}

void find_every_size(Inference& node) {
  for (Value& output : node.outputs) {
    output.dtype = node.inputs[0]->dtype;
    for (int axis = 0; axis < node.inputs[0]->rank(); ++axis) output.shape.push_back(node.found_size());
  }
}

}  // namespace

bool is_shaping_input(const Operator& op, size_t index) {
  return index < 32 && ((op.shaping_inputs >> index) & 1U) != 0;
}

std::vector<Value> infer_outputs(const Graph& graph, Node& node, size_t count) {
  std::vector<Value> outputs;
  size_t found = 0;
  const auto found_size = [&] {
    if (found == node.found.size()) node.found.push_back(found_name(node.name, found));
    return Dim::symbol(node.found[found++]);
  };
  LateInference inference{{node.attributes, {}, outputs, node.assumptions, found_size}, graph};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value* input = node.inputs[i] == kNone ? nullptr : &graph.value(node.inputs[i]);
    inference.inputs.push_back(input);
    node.late = node.late || (input && is_shaping_input(*node.op, i) && has_unknown_elements(*input));
  }
  const auto run = [&](void (*rule)(Inference&)) {
    outputs.assign(count, {});
    node.assumptions.clear();
    found = 0;
    rule(inference);
  };
  try {
    if (!node.late) run(node.op->infer);
  } catch (const KnownTooLate&) {
    if (node.op->shaping_inputs == 0) throw;
    node.late = true;
  }
  if (node.late) run(node.op->infer_late != nullptr ? node.op->infer_late : find_every_size);
  node.found.resize(found);
  return outputs;
}

}  // namespace octavo
