#include "runtime/runner.h"

#include <chrono>
#include <list>

#include "backends/cuda/interop.h"
#include "base/text.h"
#include "octavo/interruption.h"
#include "runtime/schedule.h"

namespace octavo {
namespace {

// Each holds a CUDA graph. A server with more shapes than this records the rarest again.
constexpr size_t kMostSchedules = 32;
// A framework's allocator hands out a few addresses in turn, and patching a graph takes longer than running a
// small one. So a GPU keeps this many schedules of one shape, each at other addresses.
constexpr int kMostPlacements = 8;

// A staged tensor's twin in pinned memory.
struct Mirror {
  void* device;
  std::shared_ptr<void> host;
  size_t bytes;
};

// The milliseconds that the host spent.
double timed_launch(Schedule& schedule) {
  const auto start = std::chrono::steady_clock::now();
  schedule.launch();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

struct Runner::State {
  std::shared_ptr<const Executable> executable;
  std::optional<Faults> faults;
  Buffer arena;
  std::vector<Buffer> input_buffers, output_buffers;
  std::vector<Mirror> mirrors;  // Of the staged inputs and then the outputs, once copies have been timed.
  Batch held_inputs;
  std::vector<Tensor> results;  // Where fetch() puts the outputs.
  std::unique_ptr<Queue> queue;
  std::list<std::pair<Bindings, Schedule>> schedules;  // The most recent first.
  bool bound = false;
  Locations addresses;

  Backend& backend() const { return *executable->backend; }

  void finish() {
    queue->wait();
    if (!schedules.empty()) faults->raise(schedules.front().first);
  }

  // A new schedule takes over the recordings and the memory of the one that it displaces.
  void add_schedule(const Bindings& bindings) {
    Schedule::Spares spares;
    if (schedules.size() == kMostSchedules) {
      queue->wait();
      spares = schedules.back().second.take_apart();
      schedules.pop_back();
    }
    schedules.emplace_front(bindings, Schedule(*executable, *queue, *faults, bindings, std::move(spares)));
  }

  // Brings to the front the schedule that is there already, a new one, or the stalest of those sizes.
  void choose_schedule(const Bindings& bindings, const std::vector<void*>& inputs,
                       const std::vector<void*>& outputs) {
    auto chosen = schedules.end();
    int placements = 0;
    for (auto entry = schedules.begin(); entry != schedules.end(); ++entry) {
      if (entry->first != bindings) continue;
      chosen = entry;
      const std::optional<Locations>& at = entry->second.addresses();
      if (!at || (at->inputs == inputs && at->outputs == outputs))
        return schedules.splice(schedules.begin(), schedules, entry);
      ++placements;
    }
    const bool has_room =
        !backend().traits().host_memory && placements < kMostPlacements && schedules.size() < kMostSchedules;
    if (placements == 0 || has_room) return add_schedule(bindings);
    schedules.splice(schedules.begin(), schedules, chosen);
  }

  void make_mirrors() {
    const auto add = [&](const std::vector<Port>& ports, const std::vector<void*>& places) {
      for (size_t i = 0; i < ports.size(); ++i) {
        const size_t bytes =
            product(ports[i].shape).evaluate(schedules.front().first) * size_of(ports[i].dtype);
        const Mirror& mirror = mirrors.emplace_back(places[i], backend().allocate_shared(bytes), bytes);
        queue->download(mirror.host.get(), mirror.device, bytes);
      }
    };
    add(executable->plan->inputs, addresses.inputs);
    add(executable->plan->outputs, addresses.outputs);
  }

  // Every run and timing starts here, so it is where long work on a runner can be stopped.
  Schedule& current() {
    InterruptionScope::poll();
    if (!bound) refuse("the context has no inputs and outputs", "bind or stage them before launching");
    return schedules.front().second;
  }
};

Runner::Runner(std::shared_ptr<const Executable> executable) : state_(std::make_unique<State>()) {
  state_->executable = std::move(executable);
  state_->queue = state_->backend().make_queue();
  state_->faults.emplace(*state_->executable->plan, state_->backend());
  state_->input_buffers.resize(state_->executable->plan->inputs.size());
  state_->output_buffers.resize(state_->executable->plan->outputs.size());
}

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
  std::map<std::string, Extents> shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  const Bindings bindings = bind_shapes(plan, shapes);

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
  s.finish();
  Batch outputs;
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    const Tensor& result = outputs[plan.outputs[i].name] = s.results[i];
    if (!s.backend().traits().host_memory && result.size() > 0)
      s.queue->download(result.data(), s.addresses.outputs[i], result.bytes());
  }
  return outputs;
}

void Runner::bind(const Bindings& bindings, const std::vector<void*>& inputs,
                  const std::vector<void*>& outputs) {
  State& s = *state_;
  check(inputs.size() == s.input_buffers.size() && outputs.size() == s.output_buffers.size(),
        "a port has no address");
  s.bound = false;
  s.results.clear();
  s.held_inputs.clear();
  s.mirrors.clear();
  s.choose_schedule(bindings, inputs, outputs);
  Schedule& schedule = s.schedules.front().second;
  s.addresses = {s.arena.at_least(schedule.arena_bytes(), s.backend(), *s.queue), inputs, outputs};
  schedule.point_at(s.addresses);
  s.bound = true;
}

void Runner::launch() { state_->current().launch(); }

void Runner::launch(CudaStream stream) {
  cuda::on_stream(*state_->queue, stream.handle, [this] { launch(); });
}

void Runner::wait() { state_->finish(); }

std::vector<double> Runner::time(int samples) {
  Schedule& schedule = state_->current();
  return state_->queue->time([&] { schedule.launch(); }, samples);
}

std::vector<Latency> Runner::time_without_copies(int samples) {
  Schedule& schedule = state_->current();
  std::vector<Latency> latencies;
  latencies.reserve(samples);
  const std::vector<double> times =
      state_->queue->time([&] { latencies.push_back({.enqueue = timed_launch(schedule)}); }, samples);
  for (size_t i = 0; i < times.size(); ++i) latencies[i].compute = times[i];
  return latencies;
}

std::vector<Latency> Runner::time_with_copies(int samples) {
  State& s = *state_;
  Schedule& schedule = s.current();
  if (s.results.empty()) refuse("the context has no inputs of its own to copy", "call stage(), not bind()");
  if (s.backend().traits().host_memory) return time_without_copies(samples);
  std::vector<double> enqueues;
  enqueues.reserve(samples);
  if (s.mirrors.empty()) s.make_mirrors();
  const std::span<const Mirror> mirrors = s.mirrors;
  const size_t inputs = s.input_buffers.size();
  const std::array<std::function<void()>, 3> parts = {
      [&] {
        for (const Mirror& input : mirrors.first(inputs))
          s.queue->copy(input.device, input.host.get(), input.bytes);
      },
      [&] { enqueues.push_back(timed_launch(schedule)); },
      [&] {
        for (const Mirror& output : mirrors.subspan(inputs))
          s.queue->copy(output.host.get(), output.device, output.bytes);
      }};
  size_t turn = 0;
  const std::vector<double> times = s.queue->time([&] { parts[turn++ % parts.size()](); }, 3 * samples);
  std::vector<Latency> latencies;
  for (size_t i = 0; i < times.size(); i += parts.size())
    latencies.push_back({times[i], times[i + 1], times[i + 2], enqueues[i / parts.size()]});
  return latencies;
}

std::vector<double> Runner::profile() { return state_->current().profile(); }

size_t Runner::arena_bytes() const { return state_->arena.bytes; }

size_t Runner::memory_bytes() const {
  size_t bytes = arena_bytes();
  for (const auto* buffers : {&state_->input_buffers, &state_->output_buffers})
    for (const Buffer& buffer : *buffers) bytes += buffer.bytes;
  return bytes;
}

void Runner::replace_kernels(std::shared_ptr<const Executable> executable) {
  State& s = *state_;
  check(s.bound && executable->plan == s.executable->plan, "kernels were replaced by those of another plan");
  s.queue->wait();
  const Bindings bindings = s.schedules.front().first;
  const Locations addresses = s.addresses;
  Batch held_inputs = std::move(s.held_inputs);
  std::vector<Tensor> results = std::move(s.results);
  s.schedules.clear();
  s.executable = std::move(executable);
  bind(bindings, addresses.inputs, addresses.outputs);
  s.held_inputs = std::move(held_inputs);
  s.results = std::move(results);
}

}  // namespace octavo
