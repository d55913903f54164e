#include "runtime/executable.h"

#include "base/parallel.h"
#include "base/text.h"
#include "plan/bodies.h"

namespace octavo {
namespace {

std::shared_ptr<void> upload(Backend& backend, Queue& queue, const Tensor& tensor) {
  std::shared_ptr<void> memory = backend.allocate(tensor.bytes() + kSlackBytes);
  if (tensor.size() > 0) queue.upload(memory.get(), tensor.data(), tensor.bytes());
  return memory;
}

// Host layers read constants where they are.
void upload_constants(Executable& executable) {
  executable.constants.resize(executable.plan->storages.size());
  std::unique_ptr<Queue> queue;
  for (const Choice& choice : choices_of(*executable.plan)) {
    for (const Operand& input : choice.layer->inputs) {
      const Storage& storage = executable.plan->storages[input.storage];
      if (storage.kind != Storage::Kind::kConstant || executable.constants[input.storage]) continue;
      if (!queue) queue = executable.backend->make_queue();
      executable.constants[input.storage] = upload(*executable.backend, *queue, storage.constant);
    }
  }
  if (queue) queue->wait();
}

}  // namespace

std::shared_ptr<const Executable> make_executable(std::shared_ptr<Backend> backend,
                                                  std::shared_ptr<const Plan> plan) {
  if (!backend->traits().runnable) {
    refuse(fmt::format("this machine has no {} device to run on", backend->traits().name),
           "run with --device cpu, or on a machine with that GPU");
  }
  auto executable = std::make_shared<Executable>(Executable{std::move(backend), std::move(plan)});
  Backend& device = *executable->backend;
  const std::vector<Layer>& layers = executable->plan->layers;
  device.compile(all_choices(*executable->plan));
  for (const Layer& layer : layers)
    if (const auto* call = layer.as<NodeCall>())
      for (const auto& body : call->bodies)
        executable->bodies[body.get()] = make_executable(executable->backend, body);
  executable->kernels.resize(layers.size());
  // Tables of embeddings are large, and the heaviest layers come last in most networks. Started first, they
  // leave no thread idle at the end.
  parallel_for(layers.size() + 1, device.traits().host_threads, [&](size_t turn) {
    if (turn == 0) return upload_constants(*executable);
    const size_t i = layers.size() - turn;
    if (needs_kernel(layers[i])) executable->kernels[i] = device.prepare(layers[i], layers[i].tactic);
  });
  return executable;
}

}  // namespace octavo
