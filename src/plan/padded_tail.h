// What follows NonMaxSuppression in a detector mostly looks up each row's box and score. If all of it treats
// the rows one by one, it can run on the padded result, at sizes that are known from the start. The GPU then
// never waits for the host, which reads the count at the end only to tell the outputs' sizes.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Makes all that follows `rows` follow `padded` instead, the graph's outputs included. Changes nothing and
// returns false if that could give other rows, or would be much more work at the `typical` sizes. The rows of
// `padded` past its count must be zeros, and it must have no rows when `candidates` is 0.
bool move_tail_to_padded_rows(Graph& graph, ValueId rows, ValueId padded, const Dim& candidates,
                              const Bindings& typical);

}  // namespace octavo
