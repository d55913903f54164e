// Kernels find no sizes. So that NonMaxSuppression and NonZero can stay on a device, each becomes its form in
// ops/padded.h and a trim, for which the host reads one number.
#pragma once

#include "graph/graph.h"

namespace octavo {

// An output may then have more rows than its port; see padded_tail.h.
void pad_found_results(Graph& graph, const Bindings& typical);

}  // namespace octavo
