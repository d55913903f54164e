#include "backends/cpu/queue.h"

#include <chrono>
#include <exception>

#include "backends/cpu/thread_pool.h"

namespace octavo::cpu {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

// One pass over some calls, in which each phase of each call is a step of the pool. Every thread reads it at
// every step, so it shares no cache line with the rest of the caller's stack.
class alignas(128) Walk {
 public:
  // If not empty, `marks` takes the time before each call and after the last.
  Walk(std::span<const Call> calls, std::span<Clock::time_point> marks) : calls_(calls), marks_(marks) {
    steps_.reserve(2 * calls.size());
    for (size_t call = 0; call < calls.size(); ++call)
      for (int phase = 0, phases = kernel(call).phases(); phase < phases; ++phase)
        steps_.push_back({call, phase});
  }

  void run(ThreadPool& pool) {
    if (!marks_.empty()) pool.muster();
    pool.run(steps_.size(), job_);
    if (!marks_.empty()) marks_.back() = Clock::now();
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct Step {
    size_t call;
    int phase;
  };

  const CpuKernel& kernel(size_t call) const { return static_cast<const CpuKernel&>(*calls_[call].kernel); }

  // After a failure the remaining steps do nothing.
  void attempt(const Step& step, Worker& worker) {
    if (failed_.load(std::memory_order_relaxed)) return;
    if (!marks_.empty() && worker.index == 0 && step.phase == 0) marks_[step.call] = Clock::now();
    worker.phase = step.phase;
    try {
      kernel(step.call).run(calls_[step.call], worker);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  std::span<const Call> calls_;
  std::span<Clock::time_point> marks_;
  std::vector<Step> steps_;
  ThreadPool::Job job_ = [this](size_t step, Worker& worker) { attempt(steps_[step], worker); };
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

class CpuQueue : public Queue {
 public:
  explicit CpuQueue(int threads) : threads_(threads) {}

  std::unique_ptr<Sequence> record(std::span<const Call> calls) override;
  void upload(void* device, const void* host, size_t bytes) override {
    std::copy_n(static_cast<const char*>(host), bytes, static_cast<char*>(device));
  }
  void download(void* host, const void* device, size_t bytes) override { upload(host, device, bytes); }
  void wait() override {}

  std::vector<double> time(const std::function<void()>& enqueue, int samples) override {
    std::vector<double> times(samples);
    for (double& time : times) {
      const auto start = Clock::now();
      enqueue();
      time = milliseconds(Clock::now() - start);
    }
    return times;
  }

  std::vector<double> profile(std::span<const Call> calls) override {
    std::vector<Clock::time_point> marks(calls.size() + 1);
    run(calls, marks);
    std::vector<double> times(calls.size());
    for (size_t i = 0; i < times.size(); ++i) times[i] = milliseconds(marks[i + 1] - marks[i]);
    return times;
  }

  void run(std::span<const Call> calls, std::span<Clock::time_point> marks = {}) {
    if (!pool_) pool_ = std::make_unique<ThreadPool>(threads_);
    Walk(calls, marks).run(*pool_);
  }

 private:
  int threads_;
  std::unique_ptr<ThreadPool> pool_;
};

class CpuSequence : public Sequence {
 public:
  CpuSequence(CpuQueue& queue, std::span<const Call> calls)
      : queue_(queue), calls_(calls.begin(), calls.end()) {}

  void update(std::span<const Call> calls) override { calls_.assign(calls.begin(), calls.end()); }
  void launch() override { queue_.run(calls_); }

 private:
  CpuQueue& queue_;
  std::vector<Call> calls_;
};

std::unique_ptr<Sequence> CpuQueue::record(std::span<const Call> calls) {
  return std::make_unique<CpuSequence>(*this, calls);
}

}  // namespace

std::unique_ptr<Queue> make_cpu_queue(int threads) { return std::make_unique<CpuQueue>(threads); }

}  // namespace octavo::cpu
