// The threads of one queue. A job is a series of steps, each cut into one share for each thread, and a step
// starts when all shares of the one before are done.
//
// A thread does the share of its own number, whose input is in its cache, and then any that nobody has begun.
// So a step waits for work and never for a thread: one that sleeps or has lost its core is not missed.
#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "backends/cpu/kernel.h"

namespace octavo::cpu {

class ThreadPool {
 public:
  // Does one share of a step, and must not throw. A share has the same Worker whichever thread does it.
  using Job = std::function<void(size_t step, Worker&)>;

  // The caller of run() counts as one of the `count`.
  explicit ThreadPool(int count);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop(); }

  // Returns when all steps are done. In the child of a fork(), it starts the threads again.
  void run(size_t steps, const Job& job);
  // Returns when every thread is awake, so that waking them is no part of what is timed next.
  void muster();

 private:
  // Processors fetch cache lines in pairs.
  static constexpr size_t kApart = 128;

  // Steps are counted through all jobs. Every thread polls every `done`, so one that comes late learns from
  // them which step is under way. `begun` lies apart, and stays in its owner's cache.
  struct Share {
    alignas(kApart) std::atomic<uint64_t> done = 0;
    alignas(kApart) std::atomic<uint64_t> begun = 0;
    alignas(kApart) Worker worker;
  };

  void start();
  void stop();
  void forget_threads_of_parent();
  void serve(size_t home);
  void work(size_t home, uint64_t end);
  void attempt(Share& share, uint64_t step);
  uint64_t steps_done() const;
  template <class Condition, class Duration>
  void await(Condition met, Duration patience);
  void wake_sleepers();

  std::vector<Share> shares_;
  // Even and odd steps have their own, so that each share can clear its next one at leisure.
  std::vector<TakenTasks> taken_;
  std::vector<std::thread> threads_;
  unsigned forks_at_start_ = 0;
  // The job's steps are [first_, end_). Only a thread that holds a share may read job_ and first_.
  alignas(kApart) std::atomic<uint64_t> end_ = 0;
  uint64_t first_ = 0;
  const Job* job_ = nullptr;
  std::atomic<bool> stopping_ = false;
  alignas(kApart) std::atomic<int> sleepers_ = 0;
  std::atomic<uint32_t> alarms_ = 0;  // The futex that sleepers wait on.
};

}  // namespace octavo::cpu
