// A plan at one set of sizes: a list of segments, split at host layers. Each segment is recorded once, and
// patched when an address changes.
#pragma once

#include "plan/memory.h"
#include "runtime/executable.h"

namespace octavo {

struct Addresses {
  void* arena = nullptr;
  std::vector<void*> inputs, outputs;

  bool operator==(const Addresses&) const = default;
};

// The executable and the queue outlive it.
class Schedule {
 public:
  Schedule(const Executable& executable, Queue& queue, const Bindings& bindings);

  // The inner tensors, then the kernels' workspace.
  size_t arena_bytes() const { return arena_.bytes + workspace_bytes_; }
  void point_at(const Addresses& addresses);
  void launch();
  std::vector<double> profile();

 private:
  struct Segment {
    bool on_host = false;
    std::vector<size_t> layers;  // A host segment has one.
    std::vector<Call> calls;
    std::unique_ptr<Sequence> sequence;
  };

  void* base_of(int storage, bool for_host) const;
  void run_on_host(const Segment& segment);

  const Executable& executable_;
  const Plan& plan_;
  Queue& queue_;
  Bindings bindings_;
  ArenaLayout arena_;
  size_t workspace_bytes_ = 0;
  std::map<int, std::pair<Tensor, std::shared_ptr<void>>>
      tables_;  // By storage: on the host, and the device.
  std::vector<Segment> segments_;
  std::optional<Addresses> addresses_;
};

}  // namespace octavo
