// Device memory that only grows.
#pragma once

#include "plan/backend.h"

namespace octavo {

struct Buffer {
  std::shared_ptr<void> memory;
  size_t bytes = 0;

  // Growing loses what it held.
  void* at_least(size_t wanted, Backend& backend, Queue& queue) {
    if (memory && wanted <= bytes) return memory.get();
    queue.wait();
    *this = {};  // Freed first, so that the two need not fit together.
    memory = backend.allocate(wanted + kSlackBytes);
    bytes = wanted;
    return memory.get();
  }
};

}  // namespace octavo
