// Runs an executable. A runner owns a queue and an arena, and serves one thread at a time.
#pragma once

#include "octavo/context.h"
#include "runtime/executable.h"

namespace octavo {

class Runner {
 public:
  explicit Runner(std::shared_ptr<const Executable> executable);
  ~Runner();

  // From host tensors to new host tensors. Refuses inputs of the wrong name, type or shape.
  Batch run(const Batch& inputs);

  // The steps of run(). stage() puts the inputs on the device and binds them with outputs of its own;
  // on a CPU it holds on to them instead. After a launch, fetch() waits and returns the outputs.
  void stage(const Batch& inputs);
  Batch fetch();

  // Binds the caller's device memory, in the order of the plan's ports. A shape seen before costs little.
  void bind(const Bindings& bindings, const std::vector<void*>& inputs, const std::vector<void*>& outputs);
  // Where an output lies. One whose size the data decides is in the runner's own memory, whatever was bound,
  // from a launch until the next, and its shape may take a wait().
  View output(size_t index);
  // Enqueues a copy of it to device memory.
  void copy_output(size_t index, void* to);
  void copy_output(size_t index, void* to, CudaStream stream);
  // Enqueues one inference on what was last bound or staged.
  void launch();
  void launch(CudaStream stream);
  // This and fetch() refuse an index that was out of bounds in any launch since the last of them. The runner
  // stays usable.
  void wait();

  // Values that were made up for timing may give shapes that the model refuses. A launch then just ends
  // there.
  void tolerate_made_up_inputs();
  // The milliseconds of each of `samples` inferences, launched back to back.
  std::vector<double> time(int samples);
  // The same, with what the host spent on each launch.
  std::vector<Latency> time_without_copies(int samples);
  // The same for what was staged, each time from pinned memory and back.
  std::vector<Latency> time_with_copies(int samples);
  // The milliseconds of each of the plan's layers, from one run. The outputs are not valid afterwards.
  std::vector<double> profile();
  size_t memory_bytes() const;  // The arenas, and its own inputs and outputs.

  // Goes on with other kernels for the same plan, at what was last bound.
  void replace_kernels(std::shared_ptr<const Executable> executable);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace octavo
