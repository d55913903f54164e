// What each quantized layer would cost in float.
#pragma once

#include "engine/trials.h"

namespace octavo {

struct LayerCosts {
  bool timed = false;  // The costs are milliseconds. If not, they are estimates in multiply-adds.
  std::vector<double> added;
  // What the search goes by. One timing of an untuned kernel can make a layer seem free, so each also
  // counts for its multiply-adds, and for the conversions that a move may bring.
  std::vector<double> weighed;
};

// `layers` has the user's nodes for each layer's main operation. The two graphs have all those layers in
// INT8, and all in float. Warns if it has to estimate.
LayerCosts measure_costs(const std::vector<std::vector<std::string>>& layers, const Graph& int8,
                         const Graph& floats, const Batch& sample, const Target& target,
                         const Observer& observer);

}  // namespace octavo
