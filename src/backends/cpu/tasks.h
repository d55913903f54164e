// Evens out a phase whose threads run at different speeds, as they do on cores of two kinds, or beside busy
// hyperthreads. Every share is cut into the same number of tasks. A thread takes its own from the front,
// since their input is in its cache, and then those of the others from the back.
#pragma once

#include <optional>

#include "backends/cpu/kernel.h"

namespace octavo::cpu {

struct Task {
  int share;
  int64_t index;
};

// At most one for each Worker and phase. All of a phase's must have the same `count`.
class Tasks {
 public:
  Tasks(const Worker& worker, int64_t count) : worker_(worker), count_(count), share_(worker.index) {}

  // Each task goes to exactly one thread.
  std::optional<Task> take();
  // What take() will give after `task`, unless another thread is quicker.
  std::optional<Task> likely_after(Task task) const;

  // How many tasks a share is worth, if it takes about so long.
  static int64_t count_for(const Worker& worker, double nanoseconds);

 private:
  const Worker& worker_;
  int64_t count_, taken_ = 0;
  int share_, shares_seen_ = 0;
};

// Calls work(range) for ranges that, among all threads, cover [0, total) once.
template <class Work>
void share_out(const Worker& worker, int64_t total, double nanoseconds_each, Work work) {
  const int64_t count =
      Tasks::count_for(worker, nanoseconds_each * static_cast<double>(total) / worker.count);
  Tasks tasks(worker, count);
  while (const std::optional<Task> task = tasks.take()) {
    const Range range = Range{0, total}.part(task->share, worker.count).part(task->index, count);
    if (!range.empty()) work(range);
  }
}

}  // namespace octavo::cpu
