// The least that a layer must read and write.
#pragma once

#include "plan/layer.h"

namespace octavo {

// Each element counts once, weights too. What a chain keeps on chip does not count.
int64_t bytes_moved(const Layer& layer, const Bindings& bindings);

}  // namespace octavo
