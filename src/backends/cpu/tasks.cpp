#include "backends/cpu/tasks.h"

#include <algorithm>

namespace octavo::cpu {

std::optional<Task> Tasks::take() {
  if (worker_.taken.size() <= 1 || count_ == 1)
    return taken_ < count_ ? std::optional(Task{share_, taken_++}) : std::nullopt;
  // The pool orders the tasks' results, so these counts need order nothing.
  constexpr auto kOrder = std::memory_order_relaxed;
  constexpr uint64_t kBack = uint64_t{1} << 32;
  const auto any_left = [&](uint64_t both) {
    return static_cast<int64_t>(both % kBack + both / kBack) < count_;
  };
  for (; shares_seen_ < worker_.count; ++shares_seen_, share_ = (share_ + 1) % worker_.count) {
    std::atomic<uint64_t>& taken = worker_.taken[share_].both_ends;
    const bool own = shares_seen_ == 0;
    // Looking first leaves the line with those who share it.
    if (!own && !any_left(taken.load(kOrder))) continue;
    const uint64_t before = taken.fetch_add(own ? 1 : kBack, kOrder);
    if (any_left(before))
      return Task{share_, static_cast<int64_t>(own ? before % kBack : count_ - 1 - before / kBack)};
    if (own)
      for (const TakenTasks& other : worker_.taken) __builtin_prefetch(&other);
  }
  return {};
}

std::optional<Task> Tasks::likely_after(Task task) const {
  task.index += task.share == worker_.index ? 1 : -1;
  return task.index >= 0 && task.index < count_ ? std::optional(task) : std::nullopt;
}

int64_t Tasks::count_for(const Worker& worker, double nanoseconds) {
  // Another thread's task starts with a cold cache.
  constexpr double kLeastNanoseconds = 3000, kMostTasks = 16;
  return worker.count == 1
             ? 1
             : static_cast<int64_t>(std::clamp(nanoseconds / kLeastNanoseconds, 1.0, kMostTasks));
}

}  // namespace octavo::cpu
