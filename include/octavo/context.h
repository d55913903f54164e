// Running an engine.
#pragma once

#include "octavo/data.h"
#include "octavo/device.h"
#include "octavo/engine.h"

namespace octavo {

using Addresses = std::map<std::string, void*>;

// Dense, in the device's memory.
struct DeviceArray {
  void* address = nullptr;
  Extents shape;
};

// The milliseconds that one inference took, from its inputs in the host's memory to its outputs there.
struct Latency {
  double upload = 0, compute = 0, download = 0;
  double enqueue = 0;  // What the host spent on launching it, which overlaps the others. On a CPU, all of it.
};

// Holds the memory of one inference, so each thread needs its own. It keeps its engine alive. The first
// context of an engine packs the weights and loads the kernels.
class Context {
 public:
  explicit Context(const Engine& engine);
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  // One inference on host tensors that have exactly the engine's names and types, and shapes that it takes.
  Batch run(const Batch& inputs);
  // Any number of samples: fits them to the engine, cuts them into pieces and passes on each one's outputs.
  void run(DataSource& data, const std::function<void(const Batch&)>& receive, const Observer& observer = {});

  // The caller's own dense arrays in the device's memory, each aligned to 16 bytes. An output that has a
  // Dimension::from_data takes no address: see output().
  void bind(const Shapes& input_shapes, const Addresses& inputs, const Addresses& outputs);
  // Enqueues one inference on what is bound. The outputs are ready after wait(), which throws
  // if an index such as a token id was out of bounds. The context stays usable.
  void launch();
  // The same on the caller's stream, after that stream's work and the context's own. A CPU ignores it.
  void launch(CudaStream stream);
  void wait();

  // Where an output lies. If the data decides its shape, this may wait() to learn that, and it lies in the
  // context's own memory until the next launch or bind. Its elements are ready after wait().
  DeviceArray output(const std::string& name) const;
  // Learns that in the same way, and enqueues a copy of it to the caller's device memory, as launch() would.
  void copy_output(const std::string& name, void* to);
  void copy_output(const std::string& name, void* to, CudaStream stream);

  // Binds inputs for timing, and returns their shapes. They come from `data`, or are random without it.
  // `shapes` may name some inputs; by default they have the data's shapes, or those that were tuned for.
  Shapes stage(const Shapes& shapes = {}, DataSource* data = nullptr);
  // The random inputs that stage() would bind. Indices, such as token ids, are within their tables.
  Batch random_inputs(const Shapes& shapes = {}) const;
  // Binds inputs for timing that are as run() takes them.
  void stage_inputs(const Batch& inputs);
  // The milliseconds of each of `count` inferences on what is bound, launched back to back.
  std::vector<double> time(int count);
  // The same after stage(), with the copies from and to pinned memory. On a CPU there are none to make.
  std::vector<Latency> time_with_copies(int count);
  // The same with no copies.
  std::vector<Latency> time_without_copies(int count);
  // The device memory that it holds for inner tensors and staged inputs and outputs. Weights are the
  // engine's.
  size_t memory_bytes() const;
  // The milliseconds of each layer of Engine::describe(), from one run. It leaves the outputs invalid.
  std::vector<double> profile();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace octavo
