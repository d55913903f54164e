#include "backends/cpu/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <memory>
#include <system_error>

#include "base/text.h"

namespace octavo::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

// A thread that has a core begins its share well within this.
constexpr microseconds kBeforeHelping{3};
// After this, the awaited thread or another context may need this very core.
constexpr microseconds kBeforeYielding{30};
// Waking takes tens of microseconds, which a layer of uneven shares should not pay.
constexpr microseconds kBeforeSleepingInAJob{2000}, kBeforeSleepingIdle{300};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // Most cores treat `yield` as no instruction at all.
#endif
}

template <class Condition, class Pause>
bool poll(Condition met, microseconds patience, Pause pause) {
  if (met()) return true;
  for (const auto limit = Clock::now() + patience; Clock::now() < limit;) {
    pause();
    if (met()) return true;
  }
  return false;
}

// Unlike a condition variable, it has no lock for the woken to queue at, or for fork() to leave held.
void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

// How many calls of fork() lie between this process and the one that first asked.
unsigned forks() {
  static unsigned count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

}  // namespace

ThreadPool::ThreadPool(int count) : shares_(count), taken_(2 * shares_.size()) {
  for (int index = 0; index < count; ++index) {
    shares_[index].worker.index = index;
    shares_[index].worker.count = count;
  }
  start();
}

void ThreadPool::run(size_t steps, const Job& job) {
  forget_threads_of_parent();
  if (threads_.size() + 1 < shares_.size()) start();
  job_ = &job;
  first_ = end_;
  end_ = first_ + steps;
  wake_sleepers();
  work(0, first_ + steps);
}

void ThreadPool::muster() {
  std::atomic<int> present = 0;
  run(1, [&](size_t, Worker& worker) {
    for (++present; present < worker.count;) std::this_thread::yield();
  });
}

void ThreadPool::start() {
  forks_at_start_ = forks();
  stopping_ = false;
  threads_.reserve(shares_.size());
  try {
    for (size_t home = 1; home < shares_.size(); ++home) threads_.emplace_back([this, home] { serve(home); });
  } catch (const std::system_error& error) {
    stop();
    refuse(fmt::format("cannot start {} threads: {}", shares_.size(), error.what()),
           "ask for fewer with --threads");
  }
}

void ThreadPool::stop() {
  forget_threads_of_parent();
  stopping_ = true;
  wake_sleepers();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void ThreadPool::forget_threads_of_parent() {
  if (forks_at_start_ == forks()) return;
  // They do not exist here, so they can be neither joined nor detached.
  for (std::thread& thread : threads_) std::construct_at(&thread);
  threads_.clear();
  sleepers_ = 0;
}

void ThreadPool::serve(size_t home) {
  for (uint64_t end = 0;;) {
    await([&] { return end_ != end || stopping_; }, kBeforeSleepingIdle);
    if (stopping_) return;
    end = end_;
    work(home, end);
  }
}

void ThreadPool::work(size_t home, uint64_t end) {
  for (uint64_t step = steps_done(); step < end;) {
    const uint64_t current = step;
    const auto passed = [&] { return (step = steps_done()) > current; };
    attempt(shares_[home], current);
    if (poll(passed, kBeforeHelping, relax)) continue;
    for (size_t i = 1; i < shares_.size(); ++i) {
      Share& share = shares_[(home + i) % shares_.size()];
      if (share.done == current && share.begun == current) attempt(share, current);
    }
    await(passed, kBeforeSleepingInAJob);
  }
}

void ThreadPool::attempt(Share& share, uint64_t step) {
  if (uint64_t expected = step; !share.begun.compare_exchange_strong(expected, step + 1)) return;
  const size_t count = shares_.size();
  share.worker.taken = {&taken_[step % 2 * count], count};
  taken_[(step + 1) % 2 * count + share.worker.index].both_ends.store(0, std::memory_order_relaxed);
  (*job_)(step - first_, share.worker);
  share.done = step + 1;
  if (sleepers_ > 0 && steps_done() > step) wake_sleepers();
}

uint64_t ThreadPool::steps_done() const {
  uint64_t least = UINT64_MAX;
  for (const Share& share : shares_) least = std::min(least, share.done.load());
  return least;
}

// No alarm is missed: all accesses are sequentially consistent, so either the sleeper sees what was changed,
// or whoever changed it sees the sleeper.
template <class Condition, class Duration>
void ThreadPool::await(Condition met, Duration patience) {
  if (poll(met, kBeforeYielding, relax) || poll(met, patience, std::this_thread::yield)) return;
  ++sleepers_;
  for (uint32_t alarms = alarms_; !met(); alarms = alarms_) futex(alarms_, FUTEX_WAIT_PRIVATE, alarms);
  --sleepers_;
}

void ThreadPool::wake_sleepers() {
  if (sleepers_ == 0) return;
  ++alarms_;
  futex(alarms_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace octavo::cpu
