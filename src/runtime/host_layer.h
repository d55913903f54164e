// Runs a layer that has no kernel: by its operator's reference arithmetic, or by finding a view's sizes.
#pragma once

#include "runtime/executable.h"

namespace octavo {

struct HostOperand {
  View view;
  bool on_device;  // If not, the host can reach it as it is.
};

struct HostWork {
  std::vector<HostOperand> inputs;
  // One whose size the layer finds has no shape and no memory.
  std::vector<HostOperand> outputs;
  // Of all sizes so far.
  Bindings& bindings;
  // For such an output: binds its sizes, and gives it dense memory.
  std::function<HostOperand(size_t output, const Extents& sizes)> reserve;
};

// One for each execution, so it may keep what it needs between runs.
class HostLayer {
 public:
  virtual ~HostLayer() = default;
  // The queue is idle.
  virtual void run(const HostWork& work) = 0;
  // The device memory that it keeps.
  virtual size_t memory_bytes() const { return 0; }
};

// The plan and the queue outlive it.
std::unique_ptr<HostLayer> make_host_layer(const Executable& executable, size_t index, Queue& queue);

// A dense tensor on the host, which may be the operand's own memory.
Tensor fetch_operand(const HostOperand& operand, Queue& queue);

}  // namespace octavo
