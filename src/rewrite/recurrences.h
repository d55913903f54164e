// An LSTM, a GRU or an RNN multiplies its input by W at every step, and none of those products waits for
// another. So a graph in memory has one MatMul for all steps, which is quantized and planned like any other,
// and then a Recurrence (ops/recurrent.h). A file has the standard node.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Leaves a node whole if it works on doubles, or its weights have free sizes.
void split_recurrences(Graph& graph);
// The inverse, also in subgraphs. A rounded MatMul gives a node whose X and W come from DequantizeLinear.
Graph with_whole_recurrences(Graph graph);

}  // namespace octavo
