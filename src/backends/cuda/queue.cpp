#include "backends/cuda/queue.h"

#include <utility>

#include "backends/cuda/interop.h"
#include "backends/cuda/streams.h"
#include "graph/found.h"

namespace octavo::cuda {
namespace {

using Graph = std::shared_ptr<OpaqueGraph>;
using GraphExec = std::shared_ptr<OpaqueGraphExec>;

int64_t tensor_bytes(const Call& call) {
  int64_t bytes = 0;
  for (const std::vector<View>* views : {&call.inputs, &call.outputs}) {
    for (const View& view : *views) {
      auto view_bytes = static_cast<int64_t>(size_of(view.dtype));
      for (size_t axis = 0; axis < view.shape.size(); ++axis)
        view_bytes *= view.strides[axis] != 0 ? view.shape[axis] : 1;
      bytes += view_bytes;
    }
  }
  return bytes;
}

Graph capture(const Device& device, StreamHandle handle, const std::function<void(Stream&)>& body) {
  Stream stream(device.chip(), handle);
  GraphHandle graph = nullptr;
  driver().begin_capture(handle, kCaptureRelaxed);
  try {
    body(stream);
  } catch (...) {
    // A stream that is left capturing would be of no further use.
    if (driver().end_capture.unchecked(handle, &graph) == 0) driver().destroy_graph.unchecked(graph);
    throw;
  }
  driver().end_capture(handle, &graph);
  return own(device, graph, driver().destroy_graph);
}

GraphExec instantiate(const Device& device, const Graph& graph) {
  GraphExecHandle exec = nullptr;
  driver().instantiate_graph(&exec, graph.get(), 0);
  return own(device, exec, driver().destroy_graph_exec);
}

class CudaSequence : public Sequence {
 public:
  CudaSequence(const Device& device, Streams& streams, Lanes& lanes)
      : device_(device), streams_(streams), lanes_(lanes) {}

  // Recording costs many launches' time, and sizes that the data decides seldom come twice. So the kernels of
  // such sizes are launched one by one, until they have come this often.
  static constexpr int kUnrecordedLaunches = 3;

  void update(std::span<const Call> calls) override {
    const Bindings* sizes = calls.empty() ? nullptr : calls[0].bindings;
    launches_ = 0;
    unrecorded_.clear();
    if (sizes != nullptr && std::ranges::any_of(*sizes, is_found_name, &Bindings::value_type::first)) {
      unrecorded_.assign(calls.begin(), calls.end());
    } else {
      record(calls);
    }
  }

  void launch() override {
    const ContextScope scope(device_);
    if (!unrecorded_.empty() && launches_++ < kUnrecordedLaunches) {
      Stream stream(device_.chip(), streams_.next());
      for (const Call& call : unrecorded_) enqueue(call, stream);
      return;
    }
    if (!unrecorded_.empty()) record(unrecorded_);
    unrecorded_.clear();
    driver().launch_graph(exec_.get(), streams_.next());
  }

 private:
  void record(std::span<const Call> calls) {
    const ContextScope scope(device_);
    const Graph graph = capture(device_, streams_.own(),
                                [&](Stream& stream) { lanes_.enqueue_all(calls, stream, streams_.own()); });
    // Patching is much quicker than instantiating, but fails if an address changed which kernels run.
    GraphUpdateResult result{};
    if (!exec_ || driver().update_graph.unchecked(exec_.get(), graph.get(), &result) != 0)
      exec_ = instantiate(device_, graph);
  }

  const Device& device_;
  Streams& streams_;
  Lanes& lanes_;
  GraphExec exec_;
  std::vector<Call> unrecorded_;
  int launches_ = 0;  // Of those.
};

class CudaQueue : public Queue {
 public:
  explicit CudaQueue(const Device& device) : device_(device), lanes_(device), streams_(device) {}

  void on_stream(StreamHandle stream, const std::function<void()>& work) {
    const ContextScope scope(device_);
    streams_.borrow(stream);
    try {
      work();
    } catch (...) {
      streams_.give_back();
      throw;
    }
    streams_.give_back();
  }

  std::unique_ptr<Sequence> record(std::span<const Call> calls) override {
    auto sequence = std::make_unique<CudaSequence>(device_, streams_, lanes_);
    sequence->update(calls);
    return sequence;
  }

  // Both wait, since the driver copies pinned host memory only when its turn comes.
  void upload(void* device, const void* host, size_t bytes) override {
    const ContextScope scope(device_);
    if (bytes > 0) driver().upload(device, host, bytes, streams_.next());
    wait();
  }

  void download(void* host, const void* device, size_t bytes) override {
    const ContextScope scope(device_);
    if (bytes > 0) driver().download(host, device, bytes, streams_.next());
    wait();
  }

  void copy(void* to, const void* from, size_t bytes) override {
    const ContextScope scope(device_);
    if (bytes > 0) driver().copy(to, from, bytes, streams_.next());
  }

  void wait() override {
    // Host layers in a row each wait, and the driver takes microseconds.
    if (!streams_.may_be_busy()) return;
    const ContextScope scope(device_);
    streams_.wait();
  }

  std::vector<double> time(const std::function<void()>& enqueue_one, int samples) override {
    const ContextScope scope(device_);
    reserve_events(samples + 1);
    mark(0);
    for (int i = 1; i <= samples; ++i) {
      enqueue_one();
      mark(i);
    }
    return intervals(samples);
  }

  // An event between two kernels costs about 2 microseconds and stops them from overlapping, which would
  // drown a short kernel. So a call on small tensors is timed alone and then in a run, and the difference
  // gives its time in a chain. A run would flatter a call on large ones, which must find in L2 only what its
  // real predecessor left there. Size decides, and not speed, so that a layer's tactics are all judged alike.
  std::vector<double> profile(std::span<const Call> calls) override {
    constexpr int kRepeats = 8;
    const ContextScope scope(device_);
    std::vector<int> repeats(calls.size(), 1);
    std::vector<double> times = time_runs(calls, repeats);
    for (size_t i = 0; i < calls.size(); ++i)
      if (tensor_bytes(calls[i]) <= device_.chip().l2_bytes / 4) repeats[i] += kRepeats;
    if (std::ranges::count(repeats, 1) == std::ssize(repeats)) return times;

    const std::vector<double> runs = time_runs(calls, repeats);
    for (size_t i = 0; i < calls.size(); ++i)
      if (repeats[i] > 1) times[i] = std::max(runs[i] - times[i], runs[i] / 4) / kRepeats;
    return times;
  }

 private:
  void reserve_events(size_t count) {
    while (events_.size() < count) events_.push_back(make_event(device_));
  }

  void mark(size_t event, unsigned flags = 0) {
    driver().record_event(events_[event].get(), streams_.next(), flags);
  }

  std::vector<double> intervals(size_t count) {
    wait();
    std::vector<double> times(count);
    for (size_t i = 0; i < count; ++i) {
      float milliseconds = 0;
      driver().elapsed_time(&milliseconds, events_[i].get(), events_[i + 1].get());
      times[i] = milliseconds;
    }
    return times;
  }

  // The time of repeats[i] launches of each call: the least of a few replays of one graph.
  std::vector<double> time_runs(std::span<const Call> calls, const std::vector<int>& repeats) {
    constexpr int kReplays = 4;
    reserve_events(calls.size() + 1);
    const GraphExec exec = instantiate(device_, capture(device_, streams_.next(), [&](Stream& stream) {
                                         mark(0, kEventRecordExternal);
                                         for (size_t i = 0; i < calls.size(); ++i) {
                                           stream.break_overlap();
                                           for (int j = 0; j < repeats[i]; ++j) enqueue(calls[i], stream);
                                           mark(i + 1, kEventRecordExternal);
                                         }
                                       }));
    std::vector<double> least(calls.size(), INFINITY);
    for (int replay = 0; replay < kReplays; ++replay) {
      driver().launch_graph(exec.get(), streams_.next());
      const std::vector<double> times = intervals(calls.size());
      for (size_t i = 0; i < times.size(); ++i) least[i] = std::min(least[i], times[i]);
    }
    return least;
  }

  const Device& device_;
  Lanes lanes_;
  Streams streams_;
  std::vector<std::shared_ptr<OpaqueEvent>> events_;
};

}  // namespace

void on_stream(Queue& queue, void* stream, const std::function<void()>& work) {
  auto* gpu = dynamic_cast<CudaQueue*>(&queue);
  if (gpu == nullptr) return work();
  gpu->on_stream(static_cast<StreamHandle>(stream), work);
}

std::unique_ptr<Queue> make_cuda_queue(const Device& device) { return std::make_unique<CudaQueue>(device); }

}  // namespace octavo::cuda
