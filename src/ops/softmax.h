// What QLinearSoftmax shares with Softmax.
#pragma once

#include "ops/import.h"

namespace octavo {

// Before opset 13, a softmax ran over all the axes from `axis` on. Where that is not the same as over one
// axis, adds it as the main step on a flattened input. Returns the arguments of the Reshape that ends it.
std::optional<std::vector<ValueId>> add_flattened_softmax(Import& node, std::string_view op, ValueId input);

}  // namespace octavo
