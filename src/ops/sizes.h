// Nodes that compute with sizes, for import hooks. Those on fixed sizes fold into constants as they are made.
#pragma once

#include "ops/import.h"

namespace octavo {

// As a vector of one element.
ValueId size_along(Import& node, ValueId tensor, int axis);
// `sizes` are INT64 vectors, which are joined. A 0 among them is a size.
ValueId reshape_to(Import& node, ValueId tensor, std::vector<ValueId> sizes);
// `tensor` itself if the order changes nothing.
ValueId permute(Import& node, ValueId tensor, const Extents& order);
ValueId unsqueeze(Import& node, ValueId tensor, const Extents& axes);
// The vector 0, 1, ... as long as that axis.
ValueId positions_along(Import& node, ValueId tensor, int axis);

}  // namespace octavo
