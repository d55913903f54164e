#include "backends/cuda/streams.h"

#include <utility>

#include "backends/cuda/interop.h"

namespace octavo::cuda {
namespace {

std::shared_ptr<OpaqueStream> make_stream(const Device& device) {
  StreamHandle handle = nullptr;
  driver().create_stream(&handle, kStreamNonBlocking);
  return own(device, handle, driver().destroy_stream);
}

}  // namespace

std::shared_ptr<OpaqueEvent> make_event(const Device& device, unsigned flags) {
  EventHandle event = nullptr;
  driver().create_event(&event, flags);
  return own(device, event, driver().destroy_event);
}

void enqueue(const Call& call, Stream& stream) {
  static_cast<const CudaKernel*>(call.kernel)->enqueue(call, stream);
}

Streams::Streams(const Device& device) {
  const ContextScope scope(device);
  own_ = make_stream(device);
  last_ = make_event(device, kEventUntimed);
}

StreamHandle Streams::next() {
  if (borrowed_) return *borrowed_;
  if (std::exchange(place_, Place::kOwn) == Place::kElsewhere) driver().wait_for_event(own(), last_.get(), 0);
  return own();
}

void Streams::wait() {
  if (borrowed_) return driver().wait_for_stream(*borrowed_);
  driver().wait_for_stream(next());
  place_ = Place::kNowhere;
}

void Streams::borrow(StreamHandle stream) {
  if (place_ == Place::kOwn) driver().record_event(last_.get(), own(), 0);
  if (place_ != Place::kNowhere) driver().wait_for_event(stream, last_.get(), 0);
  borrowed_ = stream;
}

// Only the event remembers the caller's stream, which may be destroyed at once.
void Streams::give_back() {
  place_ = Place::kElsewhere;
  driver().record_event(last_.get(), std::exchange(borrowed_, {}).value_or(own()), 0);
}

void Lanes::enqueue_all(std::span<const Call> calls, Stream& first, StreamHandle origin) {
  std::map<int, Stream> others;
  std::map<size_t, std::shared_ptr<OpaqueEvent>> ends;  // Of the calls that another waits for.
  for (const Call& call : calls) {
    for (const size_t earlier : call.after) ends[earlier] = nullptr;
    if (call.lane == 0 || others.contains(call.lane)) continue;
    if (!streams_[call.lane]) streams_[call.lane] = make_stream(device_);
    others.try_emplace(call.lane, device_.chip(), streams_[call.lane].get());
    driver().wait_for_event(streams_[call.lane].get(), mark(origin).get(), 0);
  }
  for (size_t i = 0; i < calls.size(); ++i) {
    const Call& call = calls[i];
    StreamHandle handle = call.lane == 0 ? origin : streams_[call.lane].get();
    for (const size_t earlier : call.after) driver().wait_for_event(handle, ends[earlier].get(), 0);
    enqueue(call, call.lane == 0 ? first : others.at(call.lane));
    if (ends.contains(i)) ends[i] = mark(handle);
  }
  for (const auto& [lane, stream] : others)
    driver().wait_for_event(origin, mark(streams_[lane].get()).get(), 0);
}

std::shared_ptr<OpaqueEvent> Lanes::mark(StreamHandle stream) const {
  std::shared_ptr<OpaqueEvent> event = make_event(device_);
  driver().record_event(event.get(), stream, 0);
  return event;
}

}  // namespace octavo::cuda
