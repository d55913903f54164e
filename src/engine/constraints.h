// From the user's patterns to notes on the nodes.
#pragma once

#include "octavo/build.h"
#include "onnx/reader.h"

namespace octavo {

// `model` is as it was read, so that every name is still there. Refuses a pattern that matches nothing.
void apply_constraints(Model& model, const BuildOptions& options);

}  // namespace octavo
