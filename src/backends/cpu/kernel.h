// What the CPU's queue runs. A whole inference is one job: every thread walks the calls, does its share of
// each, and meets the others at a barrier before the next.
#pragma once

#include <atomic>

#include "plan/backend.h"

namespace octavo::cpu {

struct Range {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool operator==(const Range&) const = default;

  // One of `parts` nearly equal pieces, cut at multiples of `unit` from the start. It may be empty.
  Range part(int64_t index, int64_t parts, int64_t unit = 1) const {
    if (parts == 1) return *this;
    const int64_t units = divide_up(size(), unit);
    const auto cut = [&](int64_t i) { return std::min(end, begin + units * i / parts * unit); };
    return {cut(index), cut(index + 1)};
  }
};

// How many of one share's tasks are taken in this phase; see tasks.h.
struct alignas(128) TakenTasks {
  std::atomic<uint64_t> both_ends = 0;  // From the front in the low half, from the back in the high one.
};

// One thread of a queue.
class Worker {
 public:
  int index = 0, count = 1;
  int phase = 0;                // See CpuKernel::phases.
  std::span<TakenTasks> taken;  // By share. If empty, each does only its own tasks.

  // This thread's piece of [0, total). Kernels that split pixels so find their input in their own cache.
  Range share(int64_t total, int64_t unit = 1) const { return Range{0, total}.part(index, count, unit); }

  // This thread's own memory, aligned to 256 bytes and followed by kSlackBytes. It holds anything, and lasts
  // until the next request.
  uint8_t* scratch(size_t bytes) {
    if (bytes > capacity_ || !memory_) grow(bytes);
    return static_cast<uint8_t*>(memory_.get());
  }

 private:
  void grow(size_t bytes);

  std::shared_ptr<void> memory_;
  size_t capacity_ = 0;
};

class CpuKernel : public Kernel {
 public:
  // Every thread calls run() once for each phase, with a barrier between. Call::workspace carries data from
  // one phase to the next.
  virtual int phases() const { return 1; }
  // Does one thread's share of worker.phase. An exception ends the job, and is thrown to whoever launched it.
  virtual void run(const Call& call, Worker& worker) const = 0;
};

}  // namespace octavo::cpu
