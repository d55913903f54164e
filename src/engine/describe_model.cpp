#include <algorithm>

#include "engine/describe.h"
#include "graph/operator.h"
#include "octavo/model.h"
#include "onnx/reader.h"
#include "ops/control_flow.h"
#include "plan/node_kinds.h"

namespace octavo {
namespace {

TensorInfo describe_value(const Value& value) {
  return describe_port({value.name, value.dtype, value.shape});
}

// One of the user's nodes may have been read as several, and what those pass each other is not the user's.
std::map<std::string, std::vector<TensorInfo>> outputs_by_node(const Graph& graph) {
  std::map<std::string, std::vector<TensorInfo>> outputs;
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    const auto is_part = [&](NodeId reader) {
      return graph.node(reader).notes.origins == node.notes.origins;
    };
    for (const ValueId output : node.outputs) {
      if (node.notes.origins.empty() || std::ranges::any_of(graph.value(output).readers, is_part)) continue;
      outputs[node.notes.origins[0]].push_back(describe_value(graph.value(output)));
    }
  }
  return outputs;
}

Precision float_type_of(const Graph& graph) {
  std::vector<DType> types;
  visit_graphs(graph, [&](const Graph& part) {
    for (const NodeId id : part.order())
      if (const Node& node = part.node(id); node.op->role == QuantRole::kProduct)
        types.push_back(part.value(node.output()).dtype);
  });
  const bool half = !types.empty() && std::ranges::count(types, DType::kFloat16) == std::ssize(types);
  return half ? Precision::kFp16 : Precision::kFp32;
}

ReadOptions read_options(const SizeChooser& choose) {
  ReadOptions options;
  if (choose)
    options.input_shape = [&](const std::string& input, const Shape& declared) {
      const Extents sizes = choose(input, dimensions_of(declared));
      return Shape(sizes.begin(), sizes.end());
    };
  return options;
}

ModelInfo describe(const Model& model) {
  const auto& [graph, node_names] = model;
  ModelInfo info{.quantized = has_quantized_nodes(graph), .float_type = float_type_of(graph)};
  for (const ValueId id : graph.inputs()) info.inputs.push_back(describe_value(graph.value(id)));
  for (const ValueId id : graph.outputs()) info.outputs.push_back(describe_value(graph.value(id)));
  std::map<std::string, std::vector<TensorInfo>> outputs;
  // What the reader adds to a body bears the name of its holder, which keeps the outer entry.
  visit_graphs(graph, [&](const Graph& part) { outputs.merge(outputs_by_node(part)); });
  for (const std::string& name : node_names) info.nodes.push_back({name, std::move(outputs[name])});
  return info;
}

}  // namespace

ModelInfo describe_model(const std::filesystem::path& model, const SizeChooser& choose) {
  return describe(read_onnx_file(model, read_options(choose)));
}

ModelInfo describe_model_from_bytes(std::string_view model, const SizeChooser& choose) {
  return describe(read_onnx({model}, "<bytes>", read_options(choose)));
}

}  // namespace octavo
