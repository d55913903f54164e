// What a caller needs to hand an engine GPU memory, without linking CUDA itself. All of it is in the GPU's
// primary context, which the CUDA runtime and so PyTorch and CuPy use.
#pragma once

#include "octavo/engine.h"

namespace octavo {

// A cudaStream_t or a CUstream. Null is the default stream.
struct CudaStream {
  void* handle = nullptr;

  bool operator==(const CudaStream&) const = default;
};

// The number of the GPU that it runs on. Empty on a CPU, and for a GPU that this machine lacks.
std::optional<int> gpu_of(const Engine& engine);

// Empty if that GPU can be used; otherwise the reason why not.
std::string why_no_gpu(int ordinal);

// Aligned to 256 bytes, and not cleared.
std::shared_ptr<void> allocate_on_gpu(int gpu, size_t bytes);
// Each address is the host's or the GPU's. The copy follows the stream's work, and is done when this returns.
void copy_with_gpu(int gpu, void* to, const void* from, size_t bytes, CudaStream stream = {});
// What is enqueued on `then` from now on waits for all that `first` has now. The host does not wait.
void order_streams(int gpu, CudaStream first, CudaStream then);

}  // namespace octavo
