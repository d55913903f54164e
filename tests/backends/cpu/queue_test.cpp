#include <gmock/gmock.h>

#include <thread>

#include "backends/cpu/backend.h"
#include "backends/cpu/isa.h"
#include "backends/cpu/kernel.h"

namespace octavo::cpu {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::Ge;
using ::testing::SizeIs;

constexpr int kThreads = 3;

// Each thread sets its own counter to one more than its neighbour's, which is right only with barriers.
class PassAlong : public CpuKernel {
 public:
  int phases() const override { return 2; }
  void run(const Call& call, Worker& worker) const override {
    auto* counters = static_cast<int*>(call.outputs[0].data);
    auto* kept = reinterpret_cast<int*>(worker.scratch(sizeof(int)));
    if (worker.phase == 0) *kept = counters[(worker.index + 1) % worker.count];
    if (worker.phase == 1) counters[worker.index] = *kept + 1;
  }
};

class FailsOn : public CpuKernel {
 public:
  explicit FailsOn(int thread) : thread_(thread) {}
  void run(const Call& /*call*/, Worker& worker) const override {
    if (worker.index == thread_) throw std::length_error("failed");
  }

 private:
  int thread_;
};

const PassAlong kPassAlong;

std::vector<Call> passes(int count, std::vector<int>& counters) {
  return std::vector(count, Call{&kPassAlong, {}, {View{counters.data()}}});
}

TEST(CpuQueue, ThreadsMeetAfterEveryPhaseAndCall) {
  std::vector<int> counters(kThreads);
  const auto queue = make_cpu_backend(kThreads)->make_queue();
  const auto sequence = queue->record(passes(20, counters));
  sequence->launch();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // The threads fall asleep.
  sequence->launch();
  EXPECT_THAT(counters, Each(40));
}

TEST(CpuQueue, ASequenceTakesNewAddresses) {
  std::vector<int> before(kThreads), after(kThreads);
  const auto queue = make_cpu_backend(kThreads)->make_queue();
  const auto sequence = queue->record(passes(2, before));
  sequence->update(passes(2, after));
  sequence->launch();
  EXPECT_THAT(before, Each(0));
  EXPECT_THAT(after, Each(2));
}

TEST(CpuQueue, AnExceptionEndsTheJobAndLeavesTheQueueUsable) {
  const auto queue = make_cpu_backend(kThreads)->make_queue();
  for (int thread = 0; thread < kThreads; ++thread) {
    std::vector<int> counters(kThreads);
    const FailsOn failing(thread);
    std::vector<Call> calls = passes(3, counters);
    calls[1].kernel = &failing;
    EXPECT_THROW(queue->record(calls)->launch(), std::length_error);
    EXPECT_THAT(counters, Each(1));
    queue->record(passes(3, counters))->launch();
    EXPECT_THAT(counters, Each(4));
  }
}

TEST(CpuQueue, QueuesRunAtOnce) {
  const auto backend = make_cpu_backend(kThreads);
  std::vector<std::vector<int>> counters(3, std::vector<int>(kThreads));
  std::vector<std::jthread> callers;
  for (std::vector<int>& own : counters) {
    callers.emplace_back([&backend, &own] {
      const auto queue = backend->make_queue();
      for (int i = 0; i < 5; ++i) queue->record(passes(4, own))->launch();
    });
  }
  callers.clear();
  EXPECT_THAT(counters, Each(Each(20)));
}

TEST(CpuQueue, TimesEverySampleAndEveryCall) {
  std::vector<int> counters(kThreads);
  const auto queue = make_cpu_backend(kThreads)->make_queue();
  const auto sequence = queue->record(passes(1, counters));
  EXPECT_THAT(queue->time([&] { sequence->launch(); }, 4), AllOf(SizeIs(4), Each(Ge(0))));
  EXPECT_THAT(queue->profile(passes(5, counters)), AllOf(SizeIs(5), Each(Ge(0))));
  EXPECT_THAT(counters, Each(9));
}

TEST(CpuBackend, TheFingerprintTellsThreadCountsApart) {
  EXPECT_NE(make_cpu_backend(1)->traits().fingerprint, make_cpu_backend(2)->traits().fingerprint);
  EXPECT_EQ(make_cpu_backend(2)->traits().fingerprint, make_cpu_backend(2, host_isa())->traits().fingerprint);
}

TEST(CpuBackend, MemoryIsAlignedOrRefused) {
  const auto backend = make_cpu_backend(1);
  for (const size_t bytes : {0, 1, 3 << 20})
    EXPECT_EQ(reinterpret_cast<uintptr_t>(backend->allocate(bytes).get()) % 256, 0);
  EXPECT_THROW(backend->allocate(SIZE_MAX), std::bad_alloc);
}

TEST(Range, PartsCoverItOnceAndStartAtWholeUnits) {
  for (const int64_t size : {0, 1, 11, 12, 100}) {
    for (const int64_t parts : {1, 2, 7}) {
      int64_t next = 5;
      for (int64_t i = 0; i < parts; ++i) {
        const Range part = Range{5, 5 + size}.part(i, parts, 6);
        EXPECT_EQ(part.begin, next);
        EXPECT_TRUE(part.empty() || (part.begin - 5) % 6 == 0);
        next = part.end;
      }
      EXPECT_EQ(next, 5 + size);
    }
  }
}

}  // namespace
}  // namespace octavo::cpu
