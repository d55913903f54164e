// The limits of base/limits.h on a tensor. Within them, no product of sizes or strides overflows.
#pragma once

#include "graph/dim.h"

namespace octavo {

// A size that is free, or 0, counts as 1.
void check_shape(const Shape& shape, int64_t most_elements);

}  // namespace octavo
