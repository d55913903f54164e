#include "backends/cpu/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <set>

namespace octavo::cpu {
namespace {

// The limit only keeps a failure from hanging.
bool eventually(const std::function<bool()>& met) {
  for (int attempt = 0; attempt < 30'000; ++attempt) {
    if (met()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

// Whether every share ran once in every step, and after all shares of the step before.
bool keeps_order(ThreadPool& pool, int count, size_t steps) {
  std::vector<std::atomic<size_t>> done(count);
  std::atomic<bool> right = true;
  pool.run(steps, [&](size_t step, Worker& worker) {
    for (const auto& other : done)
      if (other < step) right = false;
    if (done[worker.index]++ != step) right = false;
  });
  return right && std::ranges::all_of(done, [&](size_t value) { return value == steps; });
}

// The threads other than the caller. No share ends before all have begun, so each has a thread of its own.
std::set<pid_t> helpers_of(ThreadPool& pool, int count) {
  std::vector<pid_t> ids(count);
  std::atomic<int> present = 0;
  pool.run(1, [&](size_t, Worker& worker) {
    ids[worker.index] = gettid();
    ++present;
    eventually([&] { return present == count; });
  });
  std::erase(ids, gettid());
  return {ids.begin(), ids.end()};
}

bool sleeps(pid_t thread) {
  std::string line;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), line);
  return line.find(") S ") != std::string::npos;
}

TEST(ThreadPool, KeepsStepsInOrderWithMoreThreadsThanCores) {
  for (const int count : {1, 2, 5, 48}) {
    ThreadPool pool(count);
    for (const size_t steps : {0, 1, 300, 2, 0, 7}) EXPECT_TRUE(keeps_order(pool, count, steps)) << count;
  }
}

TEST(ThreadPool, SleepsWhenIdleAndWakesForTheNextJob) {
  ThreadPool pool(4);
  const std::set<pid_t> helpers = helpers_of(pool, 4);
  ASSERT_EQ(helpers.size(), 3);
  EXPECT_TRUE(eventually([&] { return std::ranges::all_of(helpers, sleeps); }));
  EXPECT_EQ(helpers_of(pool, 4), helpers);
}

TEST(ThreadPool, SleepsWhileOneShareIsSlow) {
  ThreadPool pool(3);
  std::set<pid_t> threads = helpers_of(pool, 3);
  threads.insert(gettid());
  pool.run(3, [&](size_t step, Worker& worker) {
    if (worker.index != step) return;
    const auto rests = [](pid_t thread) { return thread == gettid() || sleeps(thread); };
    EXPECT_TRUE(eventually([&] { return std::ranges::all_of(threads, rests); }));
  });
}

TEST(ThreadPool, DoesNotWaitForAThreadThatCannotRun) {
  static std::atomic<bool> held, released;
  held = released = false;
  const auto before = std::signal(SIGUSR1, [](int) {
    for (held = true; !released;) usleep(1000);
  });
  {
    ThreadPool pool(3);
    ASSERT_EQ(tgkill(getpid(), *helpers_of(pool, 3).begin(), SIGUSR1), 0);
    EXPECT_TRUE(eventually([] { return held.load(); }));
    EXPECT_TRUE(keeps_order(pool, 3, 50));
    released = true;
    EXPECT_EQ(helpers_of(pool, 3).size(), 2);
  }
  std::signal(SIGUSR1, before);
}

TEST(ThreadPool, WorksAndEndsInTheChildOfAFork) {
  auto used = std::make_unique<ThreadPool>(3), unused = std::make_unique<ThreadPool>(3);
  ASSERT_TRUE(keeps_order(*used, 3, 5));
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(60);
    const bool right = keeps_order(*used, 3, 5) && helpers_of(*used, 3).size() == 2;
    used.reset();
    unused.reset();
    _exit(right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(keeps_order(*used, 3, 5));
}

}  // namespace
}  // namespace octavo::cpu
