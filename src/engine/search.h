// Mixed precision by search, for --min-sqnr and for a metric of the user's own.
#pragma once

#include "engine/trials.h"
#include "octavo/build.h"
#include "quantize/sensitivity.h"

namespace octavo {

bool wants_search(const BuildOptions& options);
// Whatever can be refused before the model is read.
void check_search(const BuildOptions& options);

struct Searched {
  Graph graph;  // Simplified.
  PrecisionSearch report;
};

// Moves layers of `quantized` to float until the options' target is met, or refuses. `model` is the float
// model, and `data` is finished and has held samples out.
Searched search_precisions(const Sensitivity& quantized, const Graph& model, const CalibrationData& data,
                           const Target& target, const BuildOptions& options);

}  // namespace octavo
