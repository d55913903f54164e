#include "backends/cpu/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

#include "plan/layer.h"

namespace octavo::cpu {

std::shared_ptr<void> allocate_memory(size_t bytes) {
  constexpr size_t kAlignment = 256, kHugePage = 2 << 20;
  if (bytes > PTRDIFF_MAX / 2) throw std::bad_alloc();
  const bool huge = bytes >= kHugePage / 2;
  const size_t alignment = huge ? kHugePage : kAlignment, size = round_up(bytes + kSlackBytes, alignment);
  void* memory = std::aligned_alloc(alignment, size);
  if (!memory) throw std::bad_alloc();
  // Fewer misses in the TLB, and far fewer page faults while loading. A last page that would be mostly empty
  // stays small.
  if (huge) madvise(memory, (bytes + kHugePage / 2) / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {memory, std::free};
}

}  // namespace octavo::cpu
