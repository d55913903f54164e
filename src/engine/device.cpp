#include "octavo/device.h"

#include "backends/cuda/interop.h"
#include "engine/state.h"

namespace octavo {
namespace {

cuda::StreamHandle handle_of(CudaStream stream) { return static_cast<cuda::StreamHandle>(stream.handle); }

}  // namespace

std::optional<int> gpu_of(const Engine& engine) { return cuda::ordinal_of(*engine.state().backend); }

std::shared_ptr<void> allocate_on_gpu(int gpu, size_t bytes) { return cuda::open_gpu(gpu).allocate(bytes); }

void copy_with_gpu(int gpu, void* to, const void* from, size_t bytes, CudaStream stream) {
  const cuda::ContextScope scope(cuda::open_gpu(gpu));
  if (bytes > 0) cuda::driver().copy(to, from, bytes, handle_of(stream));
  cuda::driver().wait_for_stream(handle_of(stream));
}

void order_streams(int gpu, CudaStream first, CudaStream then) {
  if (first == then) return;
  const cuda::Device& device = cuda::open_gpu(gpu);
  const cuda::ContextScope scope(device);
  const auto event = cuda::make_event(device, cuda::kEventUntimed);
  cuda::driver().record_event(event.get(), handle_of(first), 0);
  cuda::driver().wait_for_event(handle_of(then), event.get(), 0);
}

}  // namespace octavo
