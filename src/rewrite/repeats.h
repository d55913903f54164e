// Constants in which an exporter has written out a broadcast.
#pragma once

#include "base/arrays.h"

namespace octavo {

// Whether every position along `axis` holds the same bytes.
bool repeats_along(const Tensor& constant, int axis);

}  // namespace octavo
