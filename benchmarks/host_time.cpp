// How long a GPU idles within an inference, waiting for the host. The inference is timed as it is, and then
// its kernels are launched again at the same sizes, without the host's layers and with no wait between. The
// difference holds all that the host costs: its layers, the round trips, and making ready for found sizes.
// Both times are the caller's, from the launch until it has waited and knows the outputs' shapes.
// Prints one line of JSON.
//
//     host_time ENGINE DEVICE BATCH.npz
#include <algorithm>
#include <chrono>
#include <set>

#include "base/batches.h"
#include "base/check.h"
#include "base/text.h"
#include "engine/state.h"
#include "octavo/octavo.h"
#include "runtime/execution.h"

namespace octavo {
namespace {

class NotedSequence : public Sequence {
 public:
  NotedSequence(std::unique_ptr<Sequence> inner, std::vector<Sequence*>& launched)
      : inner_(std::move(inner)), launched_(launched) {}

  void update(std::span<const Call> calls) override { inner_->update(calls); }
  void launch() override {
    launched_.push_back(inner_.get());
    inner_->launch();
  }

 private:
  std::unique_ptr<Sequence> inner_;
  std::vector<Sequence*>& launched_;
};

class NotingQueue : public Queue {
 public:
  explicit NotingQueue(Backend& backend) : inner_(backend.make_queue()) {}

  std::unique_ptr<Sequence> record(std::span<const Call> calls) override {
    return std::make_unique<NotedSequence>(inner_->record(calls), launched);
  }
  void upload(void* device, const void* host, size_t bytes) override { inner_->upload(device, host, bytes); }
  void download(void* host, const void* device, size_t bytes) override {
    inner_->download(host, device, bytes);
  }
  void copy(void* to, const void* from, size_t bytes) override { inner_->copy(to, from, bytes); }
  void wait() override { inner_->wait(); }
  std::vector<double> time(const std::function<void()>& enqueue, int samples) override {
    return inner_->time(enqueue, samples);
  }
  std::vector<double> profile(std::span<const Call> calls) override { return inner_->profile(calls); }

  std::vector<Sequence*> launched;

 private:
  std::unique_ptr<Queue> inner_;
};

// Like a context. Each timing starts on an idle device.
class TimedContext {
 public:
  TimedContext(const std::shared_ptr<const Executable>& executable, const Batch& inputs)
      : plan_(*executable->plan), queue_(*executable->backend), execution_(executable, queue_) {
    const Bindings bindings = bind_shapes(plan_, batch_shapes(inputs));
    const auto allocate = [&](const Port& port) {
      const size_t bytes = product(port.shape).evaluate(bindings) * size_of(port.dtype);
      return buffers_.emplace_back().at_least(bytes, *executable->backend, queue_);
    };
    std::vector<void*> outputs;
    std::ranges::transform(plan_.inputs, std::back_inserter(inputs_), allocate);
    for (size_t i = 0; i < plan_.outputs.size(); ++i)
      outputs.push_back(execution_.finds_size_of(i) ? nullptr : allocate(plan_.outputs[i]));
    execution_.bind(bindings, inputs_, outputs);
  }

  // As in kernels_ms(), the timed launch follows the context's own first graph and an upload.
  double whole_ms(const Batch& inputs) {
    if (!queue_.launched.empty()) queue_.launched[0]->launch();
    load(inputs);
    return time_whole();
  }

  // The first runs record the kernels at these sizes.
  double kernels_ms(const Batch& inputs) {
    constexpr int kFirstRuns = 5;
    load(inputs);
    for (int run = 0; run < kFirstRuns; ++run) time_whole();
    load(inputs);
    return time([this] { std::ranges::for_each(queue_.launched, &Sequence::launch); });
  }

  int64_t result_rows() {
    const Shape& shape = plan_.outputs[0].shape;
    return shape.empty() ? 1 : shape[0].evaluate(execution_.found_sizes());
  }

 private:
  void load(const Batch& inputs) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Tensor& tensor = inputs.at(plan_.inputs[i].name);
      queue_.upload(inputs_[i], tensor.data(), tensor.bytes());
    }
  }

  double time_whole() {
    queue_.launched.clear();
    return time([this] {
      execution_.launch();
      execution_.found_sizes();
    });
  }

  double time(const std::function<void()>& launch) {
    const auto start = std::chrono::steady_clock::now();
    launch();
    queue_.wait();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

  const Plan& plan_;
  NotingQueue queue_;
  std::vector<Buffer> buffers_;
  std::vector<void*> inputs_;
  Execution execution_;
};

// Moving pictures by some pixels changes what is found in them.
void move_values(const Batch& inputs) {
  constexpr int64_t kDistance = 37;
  for (const auto& [name, tensor] : inputs)
    if (tensor.dtype() == DType::kFloat32 && tensor.size() > kDistance)
      std::ranges::rotate(tensor.values<float>(), tensor.values<float>().begin() + kDistance);
}

// Means, so that the rare slow run counts. `probe` runs each input several times, and `user` only once.
std::string compare_times(TimedContext& user, TimedContext& probe, const Batch& inputs, bool changing) {
  constexpr int kWarmUps = 10, kRuns = 100;
  double whole = 0, kernels = 0;
  std::set<int64_t> rows;
  for (int run = -kWarmUps; run < kRuns; ++run) {
    if (changing) move_values(inputs);
    const double kernels_ms = probe.kernels_ms(inputs), whole_ms = user.whole_ms(inputs);
    if (run < 0) continue;
    kernels += kernels_ms / kRuns;
    whole += whole_ms / kRuns;
    rows.insert(user.result_rows());
  }
  return fmt::format(R"({{"whole_ms": {}, "kernels_ms": {}, "fewest_rows": {}, "most_rows": {}}})", whole,
                     kernels, *rows.begin(), *rows.rbegin());
}

void measure_host_time(const char* path, const char* device, const char* data) {
  const Engine engine = load(path, {.device = device});
  const std::shared_ptr<DataSource> source = open_data(data);
  std::vector<ExpectedInput> expected;
  for (const TensorInfo& input : engine.inputs()) expected.push_back({input, /*has_samples=*/false});
  source->expect(expected);
  const Batch inputs = cloned(source->next().value_or(Batch{}));
  TimedContext user(engine.state().executable(), inputs), probe(engine.state().executable(), inputs);
  const std::string repeated = compare_times(user, probe, inputs, /*changing=*/false);
  fmt::print("{{\"repeated\": {}, \"changing\": {}}}\n", repeated,
             compare_times(user, probe, inputs, /*changing=*/true));
}

}  // namespace
}  // namespace octavo

int main(int count, char** arguments) {
  try {
    if (count != 4) octavo::refuse("it takes three arguments", "run host_time ENGINE DEVICE BATCH.npz");
    octavo::measure_host_time(arguments[1], arguments[2], arguments[3]);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
