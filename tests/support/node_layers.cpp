#include "support/node_layers.h"

#include "graph/operator.h"

namespace octavo::testing {

Layer make_node_layer(Node node, const std::vector<std::optional<Operand>>& inputs,
                      const std::map<int, Tensor>& constants, int outputs) {
  Graph graph;
  Layer layer{.name = std::string(node.op->name)};
  NodeCall call{.has_kernel = true};
  node.inputs.clear();
  for (const std::optional<Operand>& input : inputs) {
    const bool real = !input || input->quantized || input->dtype == DType::kFloat16;
    const auto constant = constants.find(static_cast<int>(call.inputs.size()));
    call.input_types.push_back(real ? DType::kFloat32 : input->dtype);
    call.inputs.push_back(input ? static_cast<int>(layer.inputs.size()) : kNone);
    node.inputs.push_back(!input ? kNone
                          : constant != constants.end()
                              ? graph.add_constant("", constant->second)
                              : graph.add_input("", call.input_types.back(), input->shape));
    if (input) layer.inputs.push_back(*input);
  }
  call.node = graph.node(graph.add_node(std::move(node), std::vector<std::string>(outputs)));
  for (const ValueId id : call.node.outputs) {
    const Value& value = graph.value(id);
    call.output_types.push_back(value.dtype);
    Operand& output = layer.outputs.emplace_back(make_operand(value.shape, {value.dtype}));
    output = {.dtype = value.dtype, .shape = value.shape, .strides = output.strides};
  }
  layer.main = std::move(call);
  return layer;
}

}  // namespace octavo::testing
