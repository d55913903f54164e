// Rounds of work that several threads share within one phase, each round after the whole of the one before.
//
// A barrier will not do, since the pool may give one thread several shares in turn. So, as in the pool
// itself, a thread does its own slice of a round, whose weights are in its cache, and then any that nobody
// has begun.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <thread>

namespace octavo::cpu {

// Of one slice, in rounds.
struct alignas(128) Progress {
  std::atomic<int64_t> begun = 0, done = 0;
};

// Calls work(round, slice) once for each pair, among all the threads that call this with the same `slices`.
template <class Work>
void run_in_lockstep(std::span<Progress> slices, int own, int64_t rounds, Work work) {
  // A few microseconds, and some tens of them.
  constexpr int kPollsBeforeHelping = 1000, kPollsBeforeYielding = 20000;
  const auto finished = [&] {
    int64_t least = rounds;
    for (const Progress& slice : slices) least = std::min(least, slice.done.load(std::memory_order_acquire));
    return least;
  };
  const auto attempt = [&](int64_t round, int slice) {
    if (int64_t expected = round; !slices[slice].begun.compare_exchange_strong(expected, round + 1))
      return false;
    work(round, slice);
    slices[slice].done.store(round + 1, std::memory_order_release);
    return true;
  };
  bool helped = false;  // Then a thread is missing, and is not waited for again.
  for (int64_t round = finished(); round < rounds; round = finished()) {
    attempt(round, own);
    const int patience = helped ? 0 : kPollsBeforeHelping;
    helped = false;
    for (int64_t polls = 0; finished() == round; ++polls) {
      for (int slice = 0; polls == patience && slice < std::ssize(slices); ++slice)
        helped |= attempt(round, slice);
      if (polls > kPollsBeforeYielding) std::this_thread::yield();
    }
  }
}

}  // namespace octavo::cpu
