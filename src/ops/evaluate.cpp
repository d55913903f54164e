#include "ops/evaluate.h"

#include "base/limits.h"
#include "graph/inference.h"
#include "graph/shape_limits.h"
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
  // An input of a body may have a size that follows from later ones.
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    const Extents& sizes = find_input(inputs, input).shape();
    for (size_t axis = 0; axis < std::min(sizes.size(), input.shape.size()); ++axis)
      if (const auto name = input.shape[axis].symbol_name()) bindings.emplace(*name, sizes[axis]);
  }
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    const Tensor& data = find_input(inputs, input);
    bool fits = data.dtype() == input.dtype && data.rank() == input.rank();
    for (int axis = 0; fits && axis < input.rank(); ++axis)
      fits = input.shape[axis].evaluate(bindings) == data.shape()[axis];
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

constexpr const char* kKeepPlannedSizes = "give values that change only the sizes that the data decides";

std::string unplanned(const Extents& sizes, const std::string& planned) {
  return fmt::format("its result would have the shape {}, where {} was planned", shape_text(sizes), planned);
}

bool is_found(const Node& node, const Dim& size) {
  const std::optional<std::string> name = size.symbol_name();
  return name && std::ranges::find(node.found, *name) != node.found.end();
}

}  // namespace

void check_result_size(const Value& result, bool from_constants) {
  check_shape(result.shape, from_constants ? limits::kConstantElements : limits::kElements);
}

bool has_found_size(const Node& node, const Shape& output) {
  return std::ranges::any_of(output, [&](const Dim& size) { return is_found(node, size); });
}

void bind_found_sizes(const Node& node, const Shape& output, const Extents& sizes, Bindings& bindings) {
  bool fits = sizes.size() == output.size();
  for (size_t axis = 0; fits && axis < output.size(); ++axis)
    if (is_found(node, output[axis])) bindings[*output[axis].symbol_name()] = sizes[axis];
  for (size_t axis = 0; fits && axis < output.size(); ++axis)
    fits = output[axis].evaluate(bindings) == sizes[axis];
  if (!fits) refuse(node.label() + ": " + unplanned(sizes, shape_text(output)), kKeepPlannedSizes);
}

std::vector<Value> late_outputs(const Node& node, std::span<const Tensor> inputs, size_t count) {
  std::vector<Value> given(inputs.size()), outputs(count);
  std::vector<Assumption> assumptions;
  Inference inference{node.attributes, {}, outputs, assumptions, [] { return Dim::symbol("?"); }};
  for (size_t i = 0; i < inputs.size(); ++i) {
    given[i] = {fmt::format("input {}", i), inputs[i].dtype(), to_shape(inputs[i].shape())};
    if (is_shaping_input(*node.op, i)) given[i].constant = inputs[i];
    inference.inputs.push_back(inputs[i] ? &given[i] : nullptr);
  }
  try {
    node.op->infer(inference);
  } catch (const InputError& error) {
    refuse(error.cause(), "check the values of the model's inputs");
  }
  for (const Value& output : outputs) check_result_size(output, /*from_constants=*/false);
  return outputs;
}

void evaluate_unnamed(const Node& node, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  const std::vector<Value> late =
      node.late ? late_outputs(node, inputs, outputs.size()) : std::vector<Value>();
  for (size_t i = 0; i < late.size(); ++i) {
    if (!is_constant(late[i].shape)) continue;
    const Extents sizes = evaluate(late[i].shape);
    if (!outputs[i]) outputs[i] = Tensor(late[i].dtype, sizes);
    if (outputs[i].shape() != sizes)
      refuse(unplanned(sizes, shape_text(outputs[i].shape())), kKeepPlannedSizes);
  }
  if (std::ranges::all_of(outputs, [](const Tensor& output) { return output && output.size() == 0; })) return;
  node.op->reference(node.attributes, inputs, outputs);
}

void evaluate_node(const Node& node, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  try {
    evaluate_unnamed(node, inputs, outputs);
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
      if (node.found.empty()) continue;
      bind_found_sizes(node, graph.value(node.outputs[i]).shape, results[i].shape(), bindings);
    }
  }

  Batch outputs;
  for (const ValueId id : graph.outputs()) outputs[graph.value(id).name] = tensors[id];
  return outputs;
}

}  // namespace octavo
