// Small graphs for the operators' tests.
#pragma once

#include <gmock/gmock.h>

#include "base/arrays.h"
#include "ops/registry.h"

namespace octavo {

struct Builder {
  Graph graph;

  ValueId input(Shape shape, DType dtype = DType::kFloat32) {
    return graph.add_input("x", dtype, std::move(shape));
  }
  ValueId zeros(Extents shape, DType dtype = DType::kFloat32) {
    return graph.add_constant("w", Tensor(dtype, std::move(shape)));
  }
  ValueId integers(const Extents& values) {
    return graph.add_constant("list", integer_tensor({static_cast<int64_t>(values.size())}, values));
  }
  ValueId reals(const std::vector<float>& values) {
    return graph.add_constant("list", float_tensor({static_cast<int64_t>(values.size())}, values));
  }
  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    return graph.node(graph.add_node(make_node(op, "n", std::move(inputs), std::move(attributes)), {"y"}))
        .output();
  }
  const Node& node_of(ValueId id) const { return graph.node(graph.value(id).producer); }
  std::string shape_of(ValueId id) const { return shape_text(graph.value(id).shape); }
};

// The cause of the InputError that `work` throws.
template <class Work>
std::string refusal_of(Work work) {
  try {
    work();
  } catch (const InputError& error) {
    return error.cause();
  }
  return "nothing was refused";
}

}  // namespace octavo
