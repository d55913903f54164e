#include "backends/cpu/tasks.h"

#include <gmock/gmock.h>

#include "backends/cpu/thread_pool.h"

namespace octavo::cpu {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Pair;

std::vector<std::pair<int, int64_t>> take(Tasks& tasks, int most) {
  std::vector<std::pair<int, int64_t>> taken;
  for (; most > 0; --most)
    if (const std::optional<Task> task = tasks.take()) taken.emplace_back(task->share, task->index);
  return taken;
}

TEST(CpuTasks, AQuickThreadTakesTheLastOfASlowOne) {
  std::vector<TakenTasks> counts(2);
  Worker workers[2];
  for (int i = 0; i < 2; ++i) workers[i].index = i, workers[i].count = 2, workers[i].taken = counts;
  Tasks slow(workers[0], 3), quick(workers[1], 3);
  EXPECT_THAT(take(slow, 1), ElementsAre(Pair(0, 0)));
  EXPECT_THAT(take(quick, 4), ElementsAre(Pair(1, 0), Pair(1, 1), Pair(1, 2), Pair(0, 2)));
  EXPECT_THAT(take(slow, 9), ElementsAre(Pair(0, 1)));
  EXPECT_THAT(take(quick, 9), ElementsAre());
}

TEST(CpuTasks, EveryStepOfEveryJobCoversItsRangeOnce) {
  constexpr int kJobs = 20, kSteps = 7;
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<int>> visits(103);
    for (int job = 0; job < kJobs; ++job) {
      pool.run(kSteps, [&](size_t step, Worker& worker) {
        share_out(worker, std::ssize(visits), step % 3 == 0 ? 1 : 1e6, [&](Range range) {
          for (int64_t i = range.begin; i < range.end; ++i) ++visits[i];
        });
      });
    }
    EXPECT_THAT(std::vector<int>(visits.begin(), visits.end()), Each(kJobs * kSteps)) << threads;
  }
}

}  // namespace
}  // namespace octavo::cpu
