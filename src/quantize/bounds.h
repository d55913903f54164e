// What the graph proves about a tensor's values, whatever the data.
#pragma once

#include "quantize/grid.h"

namespace octavo {

// The bounds of the activation that a Q's saturation may stand for. Infinite on a side where it shows none.
Range activation_bounds(const Rounding& grid);

// Infinite on a side where nothing is proved. A DQ's result counts as having its activation_bounds().
Range proved_bounds(const Graph& graph, ValueId id);

}  // namespace octavo
