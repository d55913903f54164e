// An FP16 model as an FP32 one. Calibration and the folding of scales into weights work on FP32, and the
// planner chooses each tensor's float type anyway.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Names and notes stay. Inputs and outputs keep their types, behind Casts.
void widen_halves(Graph& graph);

}  // namespace octavo
