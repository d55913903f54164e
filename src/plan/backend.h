// What a device supplies. Listing and compiling kernels need no hardware; the rest does.
#pragma once

#include <span>

#include "octavo/description.h"
#include "plan/layer.h"

namespace octavo {

struct BackendTraits {
  std::string name;  // "cpu" or "cuda:sm_90"
  // Tells apart whatever changes timings: the chip's model, its instruction set, the thread count.
  std::string fingerprint;
  bool runnable = true;     // False for a GPU that is only described.
  bool host_memory = true;  // The host can read what allocate() returns.
  bool fp16 = false;        // If not, no layer and no inner tensor is FP16. An input or output still may be.
  int alignment = 1;        // In bytes; see Product.
  // Neighbouring kernels overlap, so the tuner confirms its choices by timing the whole chain.
  bool overlaps_layers = false;
  int lanes = 1;         // How many calls it can run side by side.
  int host_threads = 0;  // The most that preparing its kernels may use; 0 for all.
};

struct Candidates {
  // Each is valid at every binding of the layer's shapes, and they agree bit for bit on integer sums. The
  // first is the best guess. A name is all that prepare() needs, and engines and timing caches store it.
  std::vector<std::string> tactics;
  std::string why_none;
  std::string why_dense;  // Of a sparse Product: why no tactic makes use of that.
};

// A layer made ready: weights packed, code loaded. Immutable, and shared by all contexts.
class Kernel {
 public:
  virtual ~Kernel() = default;
  // Scratch memory for one call on tensors of these sizes. The views' data is null.
  virtual size_t workspace_bytes(std::span<const View> /*inputs*/, std::span<const View> /*outputs*/) const {
    return 0;
  }
};

// No output is empty. The workspace is aligned to 256 bytes, holds anything, and is shared with other calls.
struct Call {
  const Kernel* kernel = nullptr;
  std::vector<View> inputs, outputs;
  void* workspace = nullptr;
  Fault* fault = nullptr;  // Of a layer that reads indices: in memory from Backend::allocate_shared().
  // A call follows the earlier ones of its lane, and those of other lanes that `after` lists by their places
  // in the sequence. Running all in their order is always right. Each lane has a workspace of its own.
  int lane = 0;
  std::vector<size_t> after;
  const Bindings* bindings = nullptr;  // For the sizes of a Chain's inner tensors.
};

// Calls with their sizes and addresses fixed: on a GPU, one CUDA graph. It must not outlive its queue.
class Sequence {
 public:
  virtual ~Sequence() = default;
  // The same kernels and sizes at other addresses.
  virtual void update(std::span<const Call> calls) = 0;
  virtual void launch() = 0;
};

// An ordered stream of work, used by one thread at a time. Work may finish as late as wait().
class Queue {
 public:
  virtual ~Queue() = default;
  virtual std::unique_ptr<Sequence> record(std::span<const Call> calls) = 0;
  // Both return once the host's side of the copy is done with.
  virtual void upload(void* device, const void* host, size_t bytes) = 0;
  virtual void download(void* host, const void* device, size_t bytes) = 0;
  // Between memory from allocate() and from allocate_shared(). It does not wait.
  virtual void copy(void* to, const void* from, size_t bytes) { upload(to, from, bytes); }
  virtual void wait() = 0;
  // Calls `enqueue` `samples` times with no wait between, and returns each one's milliseconds on the device.
  virtual std::vector<double> time(const std::function<void()>& enqueue, int samples) = 0;
  // Runs the calls in order, and returns the milliseconds that each takes among the others. A call may be
  // repeated, so afterwards the tensors hold plausible values, not right ones.
  virtual std::vector<double> profile(std::span<const Call> calls) = 0;
};

struct Choice {
  const Layer* layer;
  std::string tactic;
};

// Compiled code, by a key of the back end's own.
using Binaries = std::map<std::string, std::string>;

// May be called from several threads at once.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual const BackendTraits& traits() const = 0;

  // Whether this Product's kernels would rather convert and lay out their own input; see Product::packed.
  // Asked before layouts are chosen: only the Product, the precision and the shapes are set.
  virtual bool packs_input(const Layer& layer) const = 0;
  // A pure function of the layer and the device. `typical` is where speed matters.
  virtual Candidates candidates(const Layer& layer, const Bindings& typical) const = 0;
  // Whether the tactic multiplies only the weights that are not zero.
  virtual bool is_sparse(const std::string& /*tactic*/) const { return false; }
  // As the chip's maker rates it. Empty if it has to be measured.
  virtual std::optional<Roofline> rated_roofline() const { return {}; }

  // Compiles, in parallel, what these need and is not at hand, and returns all that they need.
  virtual Binaries compile(std::span<const Choice> /*choices*/) { return {}; }
  // Takes code that compile() returned in an earlier process. What does not fit is ignored.
  virtual void adopt(const Binaries& /*binaries*/) {}

  // The kernel may refer to `layer`, which outlives it. layer.tactic is not read.
  virtual std::unique_ptr<Kernel> prepare(const Layer& layer, const std::string& tactic) = 0;
  // Aligned to 256 bytes, and not cleared.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  // A little memory that the host and the kernels both reach at one address. Kernels are slow to touch it.
  virtual std::shared_ptr<void> allocate_shared(size_t bytes) { return allocate(bytes); }
  virtual std::unique_ptr<Queue> make_queue() = 0;
};

}  // namespace octavo
