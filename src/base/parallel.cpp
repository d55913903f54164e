#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/cgroups.h"
#include "octavo/interruption.h"

namespace octavo {

int available_threads() {
  static const std::optional<double> quota = processor_quota();
  cpu_set_t allowed[8];  // One holds 1,024 processors, and the kernel refuses a mask that is too short.
  const double count = sched_getaffinity(0, sizeof allowed, allowed) == 0
                           ? CPU_COUNT_S(sizeof allowed, allowed)
                           : std::thread::hardware_concurrency();
  return std::max(1, static_cast<int>(std::min(count, std::ceil(quota.value_or(count)))));
}

void parallel_for(size_t count, int threads, const std::function<void(size_t)>& job) {
  std::atomic<size_t> next = 0;
  std::exception_ptr failure;
  std::once_flag first;
  const auto work = [&] {
    try {
      for (size_t i = next++; i < count; i = next++) {
        InterruptionScope::poll();
        job(i);
      }
    } catch (...) {
      std::call_once(first, [&] { failure = std::current_exception(); });
      next = count;
    }
  };
  {
    std::vector<std::jthread> others;
    const size_t wanted = std::min<size_t>(count, threads > 0 ? threads : available_threads());
    try {
      for (size_t i = 1; i < wanted; ++i) others.emplace_back(work);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // There is no room for another stack. The threads that did start do all the work.
    }
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace octavo
