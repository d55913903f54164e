#include "runtime/host_layer.h"

#include "ops/evaluate.h"
#include "ops/found_views.h"
#include "ops/rules.h"
#include "plan/bodies.h"
#include "plan/reference_node.h"
#include "plan/stages.h"
#include "runtime/steering.h"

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

// `tensor` has the operand's type and shape. The gaps between its elements are overwritten.
void store_operand(const Tensor& tensor, const HostOperand& operand, Queue& queue) {
  if (tensor.size() == 0) return;
  if (!operand.on_device) return copy(view_of(tensor), operand.view);
  const ViewMirror mirror(operand.view);
  copy(view_of(tensor), mirror.view);
  queue.upload(mirror.device, mirror.memory.data(), mirror.memory.bytes());
}

class ReferenceLayer : public HostLayer {
 public:
  ReferenceLayer(const Layer& layer, Queue& queue)
      : layer_(layer), call_(*layer.as<NodeCall>()), queue_(queue) {}

  void run(const HostWork& work) override {
    const bool views = finds_only_sizes(layer_);
    std::vector<Tensor> stored(call_.inputs.size()), arguments(stored.size()), results(work.outputs.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      const int input = call_.inputs[i];
      if (input == kNone) continue;
      if (views && i == 0) {
        arguments[i] = Tensor(call_.input_types[i], work.inputs[input].view.shape, nullptr);
        continue;
      }
      stored[i] = fetch_operand(work.inputs[input], queue_);
      arguments[i] = node_argument(layer_, i, view_of(stored[i]));
    }
    if (views) return bind_found_view(call_.node, layer_.outputs[0].shape, arguments, work.bindings);
    for (size_t i = 0; i < results.size(); ++i)
      if (!has_found_size(layer_, layer_.outputs[i]))
        results[i] = Tensor(call_.output_types[i], work.outputs[i].view.shape);
    evaluate_node(call_.node, arguments, results);
    for (size_t i = 0; i < results.size(); ++i) {
      const HostOperand place =
          has_found_size(layer_, layer_.outputs[i]) ? work.reserve(i, results[i].shape()) : work.outputs[i];
      store_operand(cast(results[i], place.view.dtype), place, queue_);
    }
  }

 private:
  const Layer& layer_;
  const NodeCall& call_;
  Queue& queue_;
};

// Reads the count directly. The host's caches are cold by then, and the general way takes a twentieth of a
// small detector's time.
class TrimLayer : public HostLayer {
 public:
  TrimLayer(const Layer& layer, Queue& queue)
      : call_(*layer.as<NodeCall>()),
        axis_(resolve_axis(call_.node.attributes.integer("axis"),
                           static_cast<int>(layer.outputs[0].shape.size()))),
        queue_(queue) {}

  void run(const HostWork& work) override {
    const HostOperand& count = work.inputs[call_.inputs[1]];
    int64_t rows = 0;
    if (count.on_device) {
      queue_.download(&rows, count.view.data, sizeof rows);
    } else {
      rows = *static_cast<const int64_t*>(count.view.data);
    }
    work.bindings[call_.node.found[0]] =
        std::clamp<int64_t>(rows, 0, work.inputs[call_.inputs[0]].view.shape[axis_]);
  }

 private:
  const NodeCall& call_;
  size_t axis_;
  Queue& queue_;
};

}  // namespace

std::unique_ptr<HostLayer> make_host_layer(const Executable& executable, size_t index, Queue& queue) {
  const Layer& layer = executable.plan->layers[index];
  if (steers(layer)) return make_steering(executable, layer, queue);
  if (trims(layer)) return std::make_unique<TrimLayer>(layer, queue);
  return std::make_unique<ReferenceLayer>(layer, queue);
}

Tensor fetch_operand(const HostOperand& operand, Queue& queue) {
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

}  // namespace octavo
