// The float model that an engine is compared with, and the proof that the engine was built from it.
#pragma once

#include "engine/manifest.h"
#include "engine/profile.h"
#include "quantize/sensitivity.h"
#include "quantize/sqnr.h"

namespace octavo {

struct FloatModel {
  Graph graph;          // Simplified, without Q/DQ nodes, and with the engine's input shapes.
  Originals originals;  // The engine's weights before rounding, as far as the model has them.
  bool exact = false;   // With those and without its roundings, the engine must compute the same.
};

// `stored` is the engine's graph. Refuses a model with other inputs, outputs, nodes or weights, unless it may
// be the float original of a Q/DQ model.
FloatModel read_float_model(const ModelReader& read, const Manifest& manifest, const Graph& stored);

// `unrounded` is of the engine's graph without any rounding, against the model. Refuses a model that computes
// something else, and warns if it is merely near.
void check_same_function(const Sqnrs& unrounded, bool exact, const Observer& observer);

}  // namespace octavo
