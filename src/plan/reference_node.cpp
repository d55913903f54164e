#include "plan/reference_node.h"

#include "base/text.h"
#include "graph/operator.h"
#include "plan/reference.h"

namespace octavo {

Tensor node_argument(const Layer& layer, size_t index, const View& view) {
  const NodeCall& call = *layer.as<NodeCall>();
  const Operand& operand = layer.inputs[call.inputs[index]];
  if (element_count(view.shape) == 0) return {call.input_types[index], view.shape};
  const Tensor stored =
      view.strides == dense_strides(view.shape) ? Tensor(view.dtype, view.shape, view.data) : to_tensor(view);
  if (!operand.quantized) return cast(stored, call.input_types[index]);
  const Tensor real(DType::kFloat32, view.shape);
  const std::span<float> values = real.values<float>();
  for (int64_t i = 0; i < stored.size(); ++i) values[i] = load_element(operand, stored.data(), i);
  return cast(real, call.input_types[index]);
}

void run_node_reference(const Layer& layer, std::span<const View> inputs, std::span<const View> outputs) {
  const NodeCall& call = *layer.as<NodeCall>();
  std::vector<Tensor> arguments(call.inputs.size()), results(outputs.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (call.inputs[i] != kNone) arguments[i] = node_argument(layer, i, inputs[call.inputs[i]]);
  for (size_t i = 0; i < outputs.size(); ++i) results[i] = Tensor(call.output_types[i], outputs[i].shape);
  if (std::ranges::all_of(results, [](const Tensor& result) { return result.size() == 0; })) return;
  try {
    call.node.op->reference(call.node.attributes, arguments, results);
  } catch (const InputError& error) {
    refuse(fmt::format("{} {}: {}", call.node.op->name, quote(call.node.name), error.cause()),
           error.remedy());
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    if (results[i].size() > 0) copy(view_of(cast(results[i], outputs[i].dtype)), outputs[i]);
}

}  // namespace octavo
