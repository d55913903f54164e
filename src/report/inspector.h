// A plan in the words of TensorRT's engine inspector, with the keys that TensorRT Engine Explorer needs.
#pragma once

#include "octavo/engine.h"

namespace octavo {

struct InspectorStyle {
  bool json = true;      // If not, a line of plain text for each layer.
  bool detailed = true;  // If not, a layer is just its name.
};

// The engine at these shapes, or as it was tuned, with the names that tools need. They join a profile to its
// layers by name, and layers to each other by the names of their tensors.
Description inspector_plan(const Engine& engine, const Shapes& shapes = {});

// These two take what inspector_plan() gave. This is the text of each layer.
std::vector<std::string> inspector_layers(const Description& engine, InspectorStyle style);
// The layers, and then the inputs and outputs.
std::string inspector_text(const Description& engine, InspectorStyle style);

}  // namespace octavo
