// A plan in the words of TensorRT's engine inspector, with the keys that TensorRT Engine Explorer needs.
#pragma once

#include "octavo/description.h"

namespace octavo {

struct InspectorStyle {
  bool json = true;      // If not, a line of plain text for each layer.
  bool detailed = true;  // If not, a layer is just its name.
};

// One for each layer, all different, since tools join a profile to its layers by them.
std::vector<std::string> inspector_names(const Description& engine);
// The text of each layer.
std::vector<std::string> inspector_layers(const Description& engine, InspectorStyle style);
// The layers, and then the inputs and outputs.
std::string inspector_text(const Description& engine, InspectorStyle style);

}  // namespace octavo
