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

// One pass over some calls, shared by all threads.
class Walk {
 public:
  // If not empty, `marks` takes the time before each call and after the last.
  Walk(ThreadPool& pool, std::span<const Call> calls, std::span<Clock::time_point> marks)
      : pool_(pool), calls_(calls), marks_(marks) {}

  void run() {
    pool_.run([this](Worker& worker) { follow(worker); });
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void follow(Worker& worker) {
    if (!marks_.empty()) pool_.barrier();  // Waking the threads is no part of the first call.
    mark(worker, 0);
    for (size_t i = 0; i < calls_.size(); ++i) {
      const auto& kernel = static_cast<const CpuKernel&>(*calls_[i].kernel);
      for (int phase = 0, phases = kernel.phases(); phase < phases; ++phase) {
        worker.phase = phase;
        attempt(kernel, calls_[i], worker);
        pool_.barrier();
      }
      mark(worker, i + 1);
    }
  }

  // After a failure the threads skip the work but still pass every barrier, so that none is left waiting.
  void attempt(const CpuKernel& kernel, const Call& call, Worker& worker) {
    if (failed_.load(std::memory_order_relaxed)) return;
    try {
      kernel.run(call, worker);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  void mark(const Worker& worker, size_t index) const {
    if (worker.index == 0 && !marks_.empty()) marks_[index] = Clock::now();
  }

  ThreadPool& pool_;
  std::span<const Call> calls_;
  std::span<Clock::time_point> marks_;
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
    Walk(*pool_, calls, marks).run();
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
