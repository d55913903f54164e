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
// Along the last axis.
ValueId columns_of(Import& node, ValueId x, int64_t first, int64_t count, int64_t step = 1);
// From [batch, tokens, heads * depth] to [batch, heads, tokens, depth], and back.
ValueId split_heads(Import& node, ValueId x, int64_t heads);
ValueId join_heads(Import& node, ValueId x);

}  // namespace octavo
