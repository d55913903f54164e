// The threads of one queue. Within a job they meet at spinning barriers, since a layer may last a
// microsecond. Between jobs they spin for about a millisecond, and then sleep.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "backends/cpu/kernel.h"

namespace octavo::cpu {

class ThreadPool {
 public:
  using Job = std::function<void(Worker&)>;

  // The caller of run() counts as one of the `count`.
  explicit ThreadPool(int count);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop(); }

  // Returns when every thread has done `job`, which must not throw.
  void run(const Job& job);
  // For use inside a job. Every thread must call it equally often.
  void barrier();

 private:
  void announce(const Job* job);
  void await_job(unsigned done);
  void serve(int index);
  void stop();

  Worker caller_;
  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable wake_;
  const Job* job_ = nullptr;  // Null tells the threads to end.
  // Each has a cache line of its own, so that arriving does not disturb those who wait.
  alignas(64) std::atomic<unsigned> jobs_ = 0;
  alignas(64) std::atomic<int> arrived_ = 0;
  alignas(64) std::atomic<unsigned> barriers_ = 0;
};

}  // namespace octavo::cpu
