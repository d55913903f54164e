// A stage of a plan at one set of sizes: a list of segments, split at host layers. Each segment is recorded
// once, and patched when an address changes.
#pragma once

#include "plan/stages.h"
#include "runtime/buffer.h"
#include "runtime/faults.h"
#include "runtime/host_layer.h"

namespace octavo {

struct Locations {
  void* arena = nullptr;
  std::vector<void*> borrowed;  // As Stage::borrowed lists them.

  bool operator==(const Locations&) const = default;
};

// The executable, the stage, the queue and the faults outlive it.
class Schedule {
 public:
  using HostRunner =
      std::function<void(size_t layer, std::vector<HostOperand> inputs, std::vector<HostOperand> outputs)>;

  // What is slow to make and to free, and serves any sizes.
  struct Spares {
    Buffer tables;
    std::vector<std::unique_ptr<Sequence>> sequences;
  };

  Schedule(const Executable& executable, const Stage& stage, std::span<const Progress> progress, Queue& queue,
           const Faults& faults, const Bindings& bindings, Spares spares);
  // Nothing of it may still be running, and it is of no use afterwards.
  Spares take_apart();

  const Bindings& bindings() const { return bindings_; }
  // The inner tensors, then the kernels' workspace.
  size_t arena_bytes() const { return workspaces_.back(); }
  void point_at(const Locations& addresses);
  const std::optional<Locations>& addresses() const { return addresses_; }
  void* base_of(int storage, bool for_host) const;
  // Runs the segments that begin at the layers from `first` to before `end`. Notes the milliseconds of the
  // host's layers, if `times` is not empty.
  void launch(const HostRunner& host, size_t first, size_t end, std::span<double> times = {});
  // Notes milliseconds by layer. Leaves the host's layers out if `host` is empty.
  void profile(const HostRunner& host, std::span<double> times);

 private:
  struct Segment {
    bool on_host = false;
    std::vector<size_t> layers;  // A host segment has one.
    std::vector<Call> calls;
    std::unique_ptr<Sequence> sequence;
  };

  struct Table {
    Tensor host;
    std::optional<size_t> offset;  // In `table_memory_`, if a kernel reads it.
  };

  void order_lanes(std::span<const Progress> progress);
  void upload_tables();
  void run_on_host(const Segment& segment, const HostRunner& host, std::span<double> times);

  const Executable& executable_;
  const Plan& plan_;
  const Stage& stage_;
  Queue& queue_;
  const Faults& faults_;
  Bindings bindings_;
  ArenaLayout arena_;
  std::array<size_t, kMostLanes + 1> workspaces_{};  // Where each lane's begins, and where the last ends.
  std::map<int, Table> tables_;                      // By storage.
  Buffer table_memory_;
  std::vector<Segment> segments_;
  std::optional<Locations> addresses_;
};

}  // namespace octavo
