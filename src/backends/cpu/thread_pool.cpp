#include "backends/cpu/thread_pool.h"

#include <chrono>
#include <system_error>

#include "base/text.h"

namespace octavo::cpu {
namespace {

// Spins at first. Later it yields, because the awaited thread may need this very core.
void relax(int64_t attempts) {
  constexpr int kSpins = 1000;
  if (attempts >= kSpins) return std::this_thread::yield();
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace

ThreadPool::ThreadPool(int count) {
  caller_.count = count;
  threads_.reserve(count);
  try {
    for (int index = 1; index < count; ++index) threads_.emplace_back([this, index] { serve(index); });
  } catch (const std::system_error& error) {
    stop();
    refuse(fmt::format("cannot start {} threads: {}", count, error.what()), "ask for fewer with --threads");
  }
}

void ThreadPool::run(const Job& job) {
  announce(&job);
  job(caller_);
  barrier();
}

void ThreadPool::barrier() {
  if (caller_.count == 1) return;
  const unsigned passed = barriers_.load(std::memory_order_relaxed);
  if (arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 == caller_.count) {
    arrived_.store(0, std::memory_order_relaxed);
    barriers_.store(passed + 1, std::memory_order_release);
    return;
  }
  for (int64_t attempts = 0; barriers_.load(std::memory_order_acquire) == passed; ++attempts) relax(attempts);
}

void ThreadPool::announce(const Job* job) {
  {
    const std::lock_guard lock(mutex_);
    job_ = job;
    jobs_.fetch_add(1, std::memory_order_release);
  }
  wake_.notify_all();
}

void ThreadPool::await_job(unsigned done) {
  using Clock = std::chrono::steady_clock;
  const auto announced = [&] { return jobs_.load(std::memory_order_acquire) != done; };
  const auto patience = Clock::now() + std::chrono::milliseconds(1);
  for (int64_t attempts = 0; Clock::now() < patience; ++attempts) {
    if (announced()) return;
    relax(attempts);
  }
  std::unique_lock lock(mutex_);
  wake_.wait(lock, announced);
}

void ThreadPool::serve(int index) {
  Worker worker;
  worker.index = index;
  worker.count = caller_.count;
  for (unsigned done = 0;; ++done) {
    await_job(done);
    if (!job_) return;
    (*job_)(worker);
    barrier();
  }
}

void ThreadPool::stop() {
  announce(nullptr);
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace octavo::cpu
