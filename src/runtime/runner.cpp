#include "runtime/runner.h"

#include <chrono>

#include "backends/cuda/interop.h"
#include "base/batches.h"
#include "base/text.h"
#include "octavo/interruption.h"
#include "runtime/execution.h"
#include "runtime/steering.h"

namespace octavo {
namespace {

// A staged tensor's twin in pinned memory.
struct Mirror {
  std::shared_ptr<void> host;
  size_t bytes;
};

}  // namespace

struct Runner::State {
  explicit State(std::shared_ptr<const Executable> of)
      : executable(std::move(of)),
        input_buffers(plan().inputs.size()),
        output_buffers(plan().outputs.size()),
        queue(backend().make_queue()),
        execution(executable, *queue) {}

  std::shared_ptr<const Executable> executable;
  std::vector<Buffer> input_buffers, output_buffers;
  std::vector<Mirror> mirrors;  // Of the staged inputs and then the outputs, once copies have been timed.
  Batch held_inputs;
  std::vector<Tensor> results;  // Where fetch() puts the outputs, but for those whose sizes are found.
  std::unique_ptr<Queue> queue;
  Execution execution;
  bool bound = false, lenient = false;
  std::vector<void*> inputs;

  Backend& backend() const { return *executable->backend; }
  const Plan& plan() const { return *executable->plan; }

  void make_mirrors() {
    if (!execution.knows_outputs()) execution.launch();
    const auto add = [&](const Port& port, void* place) {
      const size_t bytes = product(port.shape).evaluate(execution.found_sizes()) * size_of(port.dtype);
      const Mirror& mirror = mirrors.emplace_back(backend().allocate_shared(bytes), bytes);
      queue->download(mirror.host.get(), place, bytes);
    };
    for (size_t i = 0; i < inputs.size(); ++i) add(plan().inputs[i], inputs[i]);
    for (size_t i = 0; i < plan().outputs.size(); ++i) add(plan().outputs[i], execution.output(i));
  }

  // Every run and timing starts here, so it is where long work on a runner can be stopped.
  void begin() const {
    InterruptionScope::poll();
    if (!bound) refuse("the context has no inputs and outputs", "bind or stage them before launching");
  }

  void attempt(const std::function<void()>& work) const {
    if (!lenient) return work();
    // On made-up inputs a Loop may never end, and one turn takes as long as another.
    const SteeringScope few_turns({.most_turns = 4});
    try {
      work();
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): what ran before it has been timed.
    }
  }

  void launch() {
    attempt([this] { execution.launch(); });
  }

  // The milliseconds that the host spent.
  double timed_launch() {
    const auto start = std::chrono::steady_clock::now();
    launch();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
};

Runner::Runner(std::shared_ptr<const Executable> executable)
    : state_(std::make_unique<State>(std::move(executable))) {}

Runner::~Runner() {
  try {
    state_->queue->wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Whoever wanted that result has been told by wait().
  }
}

Batch Runner::run(const Batch& inputs) {
  stage(inputs);
  launch();
  return fetch();
}

void Runner::stage(const Batch& inputs) {
  State& s = *state_;
  const Plan& plan = *s.executable->plan;
  const bool shared_memory = s.backend().traits().host_memory;
  const Bindings bindings = bind_shapes(plan, batch_shapes(inputs));

  s.bound = false;
  std::vector<void*> from, to;
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    const Port& port = plan.inputs[i];
    const Tensor& tensor = inputs.at(port.name);
    if (!tensor || tensor.dtype() != port.dtype) {
      refuse(fmt::format("the input {} is {}, and the engine takes {}", quote(port.name),
                         tensor ? name_of(tensor.dtype()) : "empty", name_of(port.dtype)),
             fmt::format("convert it to {}", name_of(port.dtype)));
    }
    from.push_back(shared_memory ? tensor.data()
                                 : s.input_buffers[i].at_least(tensor.bytes(), s.backend(), *s.queue));
    if (!shared_memory && tensor.size() > 0) s.queue->upload(from.back(), tensor.data(), tensor.bytes());
  }
  std::vector<Tensor> results;
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    if (s.execution.finds_size_of(i)) {
      results.emplace_back();
      to.push_back(nullptr);
      continue;
    }
    const Tensor& result =
        results.emplace_back(plan.outputs[i].dtype, evaluate(plan.outputs[i].shape, bindings));
    to.push_back(shared_memory ? result.data()
                               : s.output_buffers[i].at_least(result.bytes(), s.backend(), *s.queue));
  }
  bind(bindings, from, to);
  s.results = std::move(results);
  if (shared_memory) s.held_inputs = inputs;
}

Batch Runner::fetch() {
  State& s = *state_;
  const Plan& plan = *s.executable->plan;
  if (s.results.size() != plan.outputs.size())
    refuse("the context has no outputs of its own", "stage the inputs before fetching");
  s.execution.finish();
  Batch outputs;
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    Tensor& result = outputs[plan.outputs[i].name] = s.results[i];
    if (result && s.backend().traits().host_memory) continue;
    const View place = output(i);
    if (!result) result = Tensor(place.dtype, place.shape);
    if (result.size() > 0) s.queue->download(result.data(), place.data, result.bytes());
  }
  return outputs;
}

void Runner::bind(const Bindings& bindings, const std::vector<void*>& inputs,
                  const std::vector<void*>& outputs) {
  State& s = *state_;
  s.bound = false;
  s.results.clear();
  s.held_inputs.clear();
  s.mirrors.clear();
  s.execution.bind(bindings, inputs, outputs);
  s.inputs = inputs;
  s.bound = true;
}

View Runner::output(size_t index) {
  State& s = *state_;
  const Port& port = s.plan().outputs[index];
  const bool found = s.execution.finds_size_of(index);
  if (!s.bound || (found && !s.execution.knows_outputs()))
    refuse(fmt::format("the shape of the output {} is not known yet", quote(port.name)),
           "launch the context first");
  const Extents shape = evaluate(port.shape, found ? s.execution.found_sizes() : s.execution.given_sizes());
  return {s.execution.output(index), port.dtype, shape, dense_strides(shape)};
}

void Runner::copy_output(size_t index, void* to) {
  const View from = output(index);
  state_->queue->copy(to, from.data, element_count(from.shape) * size_of(from.dtype));
}

void Runner::copy_output(size_t index, void* to, CudaStream stream) {
  cuda::on_stream(*state_->queue, stream.handle, [&] { copy_output(index, to); });
}

void Runner::tolerate_made_up_inputs() { state_->lenient = true; }

void Runner::launch() {
  state_->begin();
  state_->launch();
}

void Runner::launch(CudaStream stream) {
  cuda::on_stream(*state_->queue, stream.handle, [this] { launch(); });
}

void Runner::wait() { state_->execution.finish(); }

std::vector<double> Runner::time(int samples) {
  state_->begin();
  return state_->queue->time([&] { state_->launch(); }, samples);
}

std::vector<Latency> Runner::time_without_copies(int samples) {
  state_->begin();
  std::vector<Latency> latencies;
  latencies.reserve(samples);
  const std::vector<double> times =
      state_->queue->time([&] { latencies.push_back({.enqueue = state_->timed_launch()}); }, samples);
  for (size_t i = 0; i < times.size(); ++i) latencies[i].compute = times[i];
  return latencies;
}

std::vector<Latency> Runner::time_with_copies(int samples) {
  State& s = *state_;
  s.begin();
  if (s.results.empty()) refuse("the context has no inputs of its own to copy", "call stage(), not bind()");
  if (s.backend().traits().host_memory) return time_without_copies(samples);
  std::vector<double> enqueues;
  enqueues.reserve(samples);
  if (s.mirrors.empty()) s.make_mirrors();
  const std::span<const Mirror> mirrors = s.mirrors;
  const size_t inputs = s.input_buffers.size();
  const std::array<std::function<void()>, 3> parts = {
      [&] {
        for (size_t i = 0; i < inputs; ++i)
          s.queue->copy(s.inputs[i], mirrors[i].host.get(), mirrors[i].bytes);
      },
      [&] { enqueues.push_back(s.timed_launch()); },
      [&] {
        s.execution.found_sizes();  // Whoever copies such an output must wait for its size.
        // Where random numbers decide an output's size, its memory may have grown, and so moved.
        for (size_t i = inputs; i < mirrors.size(); ++i)
          s.queue->copy(mirrors[i].host.get(), s.execution.output(i - inputs), mirrors[i].bytes);
      }};
  size_t turn = 0;
  const std::vector<double> times = s.queue->time([&] { parts[turn++ % parts.size()](); }, 3 * samples);
  std::vector<Latency> latencies;
  for (size_t i = 0; i < times.size(); i += parts.size())
    latencies.push_back({times[i], times[i + 1], times[i + 2], enqueues[i / parts.size()]});
  return latencies;
}

std::vector<double> Runner::profile() {
  State& s = *state_;
  s.begin();
  std::vector<double> times(s.plan().layers.size());
  s.attempt([&] { s.execution.profile(times); });
  return times;
}

size_t Runner::memory_bytes() const {
  size_t bytes = state_->execution.memory_bytes();
  for (const auto* buffers : {&state_->input_buffers, &state_->output_buffers})
    for (const Buffer& buffer : *buffers) bytes += buffer.bytes;
  return bytes;
}

void Runner::replace_kernels(std::shared_ptr<const Executable> executable) {
  State& s = *state_;
  check(s.bound, "kernels were replaced before anything was bound");
  s.queue->wait();
  s.execution.replace_kernels(executable);
  s.executable = std::move(executable);
}

}  // namespace octavo
