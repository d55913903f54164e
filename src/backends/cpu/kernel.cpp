#include "backends/cpu/kernel.h"

#include "backends/cpu/memory.h"

namespace octavo::cpu {

void Worker::grow(size_t bytes) {
  // Doubling keeps the first inference from allocating at every layer.
  const size_t capacity = std::max(bytes, 2 * capacity_);
  memory_ = allocate_memory(capacity);
  capacity_ = capacity;
}

}  // namespace octavo::cpu
