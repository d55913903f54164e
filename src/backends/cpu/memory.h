// Host memory for tensors, packed weights and scratch.
#pragma once

#include <memory>

namespace octavo::cpu {

// Aligned to 256 bytes, followed by kSlackBytes that may be read, and not cleared.
std::shared_ptr<void> allocate_memory(size_t bytes);

}  // namespace octavo::cpu
