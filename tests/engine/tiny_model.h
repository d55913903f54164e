#pragma once

#include "base/arrays.h"
#include "onnx/writer.h"
#include "ops/registry.h"

// As ONNX: each row (a, b) of x gives the row (relu(a + b), relu(a - b)) of y.
inline std::string tiny_model() {
  using namespace octavo;
  Graph graph;
  const ValueId x = graph.add_input("x", DType::kFloat32, {Dim::symbol("batch"), 2});
  const ValueId weights = graph.add_constant("w", float_tensor({2, 2}, {1, 1, 1, -1}));
  const NodeId product = graph.add_node(make_node("MatMul", "product", {x, weights}), {"sums"});
  const NodeId relu = graph.add_node(make_node("Relu", "relu", {graph.node(product).output()}), {"y"});
  graph.add_output(graph.node(relu).output());
  return write_onnx(graph).model;
}
