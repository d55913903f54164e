#include "ops/evaluate.h"

#include "ops/rules.h"

namespace octavo {
namespace {

const Tensor& find_input(const Batch& inputs, const Value& input) {
  const auto found = inputs.find(input.name);
  if (found == inputs.end()) {
    refuse("there is no data for the input " + describe(input),
           "give an array for each of the model's inputs");
  }
  return found->second;
}

Bindings bind_inputs(const Graph& graph, const Batch& inputs) {
  Bindings bindings;
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    const Tensor& data = find_input(inputs, input);
    bool fits = data.dtype() == input.dtype && data.rank() == input.rank();
    for (int axis = 0; fits && axis < input.rank(); ++axis) {
      if (const auto name = input.shape[axis].symbol_name()) bindings.emplace(*name, data.shape()[axis]);
      fits = input.shape[axis].evaluate(bindings) == data.shape()[axis];
    }
    if (!fits) {
      refuse(fmt::format("the data for {} is {} {}", describe(input), name_of(data.dtype()),
                         shape_text(data.shape())),
             "give it the input's type and shape");
    }
  }
  return bindings;
}

void check_assumptions(const Node& node, const Bindings& bindings) {
  for (const Assumption& assumption : node.assumptions) {
    if (assumption.size.evaluate(bindings) != 0) {
      refuse(fmt::format("{} needs {}", node.label(), assumption.what), "give the inputs other shapes");
    }
  }
}

bool is_found(const Node& node, const Dim& size) {
  const std::optional<std::string> name = size.symbol_name();
  return name && std::ranges::find(node.found, *name) != node.found.end();
}

}  // namespace

bool has_found_size(const Node& node, const Shape& output) {
  return std::ranges::any_of(output, [&](const Dim& size) { return is_found(node, size); });
}

void bind_found_sizes(const Node& node, const Shape& output, const Extents& sizes, Bindings& bindings) {
  for (size_t axis = 0; axis < output.size(); ++axis)
    if (is_found(node, output[axis])) bindings[output[axis].text()] = sizes[axis];
}

void evaluate_node(const Node& node, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  if (std::ranges::all_of(outputs, [](const Tensor& output) { return output && output.size() == 0; })) return;
  try {
    node.op->reference(node.attributes, inputs, outputs);
  } catch (const InputError& error) {
    refuse(node.label() + ": " + error.cause(), error.remedy());
  }
}

Batch evaluate_graph(const Graph& graph, const Batch& inputs) {
  Bindings bindings = bind_inputs(graph, inputs);
  std::vector<Tensor> tensors(graph.value_count());
  std::vector<size_t> reads(graph.value_count());
  for (ValueId id = 0; id < graph.value_count(); ++id) tensors[id] = graph.constant(id);
  for (const ValueId id : graph.inputs()) tensors[id] = find_input(inputs, graph.value(id));

  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    check_assumptions(node, bindings);
    std::vector<Tensor> arguments;
    std::vector<Tensor> results;
    for (const ValueId input : node.inputs) {
      arguments.push_back(input == kNone ? Tensor() : tensors[input]);
      if (input != kNone && ++reads[input] == graph.value(input).readers.size() && !graph.is_output(input)) {
        tensors[input] = {};
      }
    }
    for (const ValueId output : node.outputs) {
      const Value& value = graph.value(output);
      results.push_back(has_found_size(node, value.shape)
                            ? Tensor()
                            : Tensor(value.dtype, evaluate(value.shape, bindings)));
    }
    evaluate_node(node, arguments, results);
    for (size_t i = 0; i < results.size(); ++i) {
      tensors[node.outputs[i]] = results[i];
      bind_found_sizes(node, graph.value(node.outputs[i]).shape, results[i].shape(), bindings);
    }
  }

  Batch outputs;
  for (const ValueId id : graph.outputs()) outputs[graph.value(id).name] = tensors[id];
  return outputs;
}

}  // namespace octavo
