#include "runtime/host_layer.h"

#include "ops/evaluate.h"
#include "plan/reference.h"

namespace octavo {
namespace {

// A host copy of all the memory from a view's lowest element to its highest.
struct ViewMirror {
  explicit ViewMirror(const View& of) : view(of) {
    int64_t lowest = 0, highest = 0;
    for (size_t axis = 0; axis < of.shape.size(); ++axis) {
      const int64_t reach = (of.shape[axis] - 1) * of.strides[axis];
      (reach < 0 ? lowest : highest) += reach;
    }
    const int64_t before = -lowest * static_cast<int64_t>(size_of(of.dtype));
    memory = Tensor(of.dtype, {highest - lowest + 1});
    device = static_cast<char*>(of.data) - before;
    view.data = static_cast<char*>(memory.data()) + before;
  }

  View view;
  Tensor memory;
  char* device;
};

Tensor gather(const HostOperand& operand, Queue& queue) {
  if (element_count(operand.view.shape) == 0) return {operand.view.dtype, operand.view.shape};
  const auto dense = [](const View& view, std::shared_ptr<const void> owner) {
    return view.strides == dense_strides(view.shape)
               ? Tensor(view.dtype, view.shape, view.data, std::move(owner))
               : to_tensor(view);
  };
  if (!operand.on_device) return dense(operand.view, {});
  const auto mirror = std::make_shared<ViewMirror>(operand.view);
  queue.download(mirror->memory.data(), mirror->device, mirror->memory.bytes());
  return dense(mirror->view, mirror);
}

void scatter(const Tensor& tensor, const HostOperand& operand, Queue& queue) {
  if (tensor.size() == 0) return;
  if (!operand.on_device) return copy(view_of(tensor), operand.view);
  const ViewMirror mirror(operand.view);
  copy(view_of(tensor), mirror.view);
  queue.upload(mirror.device, mirror.memory.data(), mirror.memory.bytes());
}

Tensor dequantized(const Tensor& codes, const Operand& operand) {
  Tensor result(DType::kFloat32, codes.shape());
  const std::span<float> values = result.values<float>();
  for (int64_t i = 0; i < codes.size(); ++i) values[i] = load_element(operand, codes.data(), i);
  return result;
}

}  // namespace

void run_host_layer(const Layer& layer, std::span<const HostOperand> inputs,
                    std::span<const HostOperand> outputs, Queue& queue) {
  const NodeCall& call = *layer.as<NodeCall>();
  queue.wait();
  std::vector<Tensor> arguments(call.inputs.size()), results;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (call.inputs[i] == kNone) continue;
    const Operand& operand = layer.inputs[call.inputs[i]];
    const Tensor stored = gather(inputs[call.inputs[i]], queue);
    arguments[i] = cast(operand.quantized ? dequantized(stored, operand) : stored, call.input_types[i]);
  }
  results.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i)
    results.emplace_back(call.output_types[i], outputs[i].view.shape);
  evaluate_node(call.node, arguments, results);
  for (size_t i = 0; i < outputs.size(); ++i)
    scatter(cast(results[i], outputs[i].view.dtype), outputs[i], queue);
}

}  // namespace octavo
