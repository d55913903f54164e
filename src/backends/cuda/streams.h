// The CUDA streams behind a queue: the one that work goes to, and those on which lanes are recorded.
#pragma once

#include <map>
#include <optional>

#include "backends/cuda/launch.h"

namespace octavo::cuda {

void enqueue(const Call& call, Stream& stream);

// A queue's own stream, or for a while the caller's. All work stays in one order, since it shares an arena.
// Once it is made, the device's context must be current.
class Streams {
 public:
  explicit Streams(const Device& device);

  // Graphs are captured here, which does not disturb the caller's stream.
  StreamHandle own() const { return own_.get(); }
  // Where to enqueue.
  StreamHandle next();
  bool may_be_busy() const { return borrowed_ || place_ != Place::kNowhere; }
  void wait();
  void borrow(StreamHandle stream);
  void give_back();

 private:
  enum class Place { kNowhere, kOwn, kElsewhere };  // Of the work that may be unfinished.

  std::shared_ptr<OpaqueStream> own_;
  std::shared_ptr<OpaqueEvent> last_;
  std::optional<StreamHandle> borrowed_;
  Place place_ = Place::kNowhere;
};

// Records each lane on a stream of its own. In the graph, streams and events leave only edges.
class Lanes {
 public:
  explicit Lanes(const Device& device) : device_(device) {}

  // Lane 0 is `origin`, which is capturing. The others fork from its start, and join it at the end.
  void enqueue_all(std::span<const Call> calls, Stream& first, StreamHandle origin);

 private:
  std::shared_ptr<OpaqueEvent> mark(StreamHandle stream) const;

  const Device& device_;
  std::map<int, std::shared_ptr<OpaqueStream>> streams_;
};

}  // namespace octavo::cuda
