// How a GPU's back end and queues meet the streams and memory of other libraries.
#pragma once

#include <functional>

#include "backends/cuda/device.h"
#include "plan/backend.h"

namespace octavo::cuda {

constexpr unsigned kEventUntimed = 2;

// The device's context must be current.
std::shared_ptr<OpaqueEvent> make_event(const Device& device, unsigned flags = 0);

// Empty unless it is the back end of a GPU that is present.
std::optional<int> ordinal_of(const Backend& backend);
// Refuses a GPU that cannot be used.
const Device& open_gpu(int ordinal);

// Makes a GPU's queue use the caller's stream for the length of `work`. That follows the queue's earlier
// work and precedes its later work, and the stream need not outlive the call. Any other queue just runs it.
void on_stream(Queue& queue, void* stream, const std::function<void()>& work);

}  // namespace octavo::cuda
