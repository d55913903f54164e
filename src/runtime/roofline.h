// What a device can do at best.
#pragma once

#include "plan/backend.h"

namespace octavo {

// The chip's ratings if the back end knows them. Otherwise the best of its own kernels on a matrix product
// that stays in the caches, and on a copy that does not.
Roofline roofline_of(Backend& backend);

}  // namespace octavo
