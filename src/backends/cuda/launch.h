// Putting kernels on a stream.
//
// Where the chip allows it, a kernel starts while the previous one still runs. So every kernel must call
// wait_for_previous_kernel() (primitives.cuh) before it first loads or stores anything but its own constants.
#pragma once

#include <array>

#include "backends/cuda/device.h"
#include "plan/backend.h"

namespace octavo::cuda {

// A loaded entry point. It may use all the dynamic shared memory that the chip allows.
struct Function {
  FunctionHandle handle = nullptr;
  std::shared_ptr<OpaqueModule> module;
};

struct Geometry {
  std::array<int64_t, 3> grid{1, 1, 1};
  int threads = 0;
  int shared_bytes = 0;
  std::array<int, 3> cluster{1, 1, 1};
};

// The stream on which a sequence is being recorded. The device's context is current.
class Stream {
 public:
  Stream(const Chip& chip, StreamHandle handle) : chip_(chip), handle_(handle) {}

  const Chip& chip() const { return chip_; }

  // `params` is the kernel's one argument.
  template <class Params>
  void launch(const Function& function, const Geometry& geometry, const Params& params) {
    launch_with(function, geometry, &params);
  }

  // Whether the next kernel should walk its tensors from the end, and so begin with what the previous kernel
  // left in L2. A kernel that asks must do as it is told; one that does not is taken to walk forwards.
  bool take_reverse_turn() {
    next_reversed_ = !last_reversed_;
    return next_reversed_;
  }

  // The same, but against whichever kernel last asked this way about `followed`, one of the call's inputs.
  bool take_reverse_turn(const Call& call, const View& followed) {
    const auto found = reversed_.find(followed.data);
    next_reversed_ = !(found == reversed_.end() ? last_reversed_ : found->second);
    for (const View& view : call.inputs) reversed_[view.data] = next_reversed_;
    for (const View& view : call.outputs) reversed_[view.data] = next_reversed_;
    return next_reversed_;
  }

  // The next kernel waits for all that precedes it. Needed after any work that is not a kernel.
  void break_overlap() { follows_kernel_ = false; }

 private:
  void launch_with(const Function& function, const Geometry& geometry, const void* params);

  const Chip& chip_;
  StreamHandle handle_;
  bool follows_kernel_ = false, last_reversed_ = false, next_reversed_ = false;
  std::map<const void*, bool> reversed_;
};

class CudaKernel : public Kernel {
 public:
  // Launches one kernel or several. They are recorded once and replayed many times.
  virtual void enqueue(const Call& call, Stream& stream) const = 0;
};

}  // namespace octavo::cuda
