// The process's heap.
#pragma once

namespace octavo {

// Gives freed memory back to the system. A step that held a model's weights leaves hundreds of megabytes of
// holes, which the next step's memory would otherwise come on top of.
void release_free_memory();

}  // namespace octavo
