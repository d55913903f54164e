// The part of plan/reference.h that works on whole rows. Results are in the outputs' row-major order.
#pragma once

#include <span>

#include "plan/layer.h"

namespace octavo {

std::vector<float> row_results(const Layer& layer, const View& input);
std::vector<float> attention_results(const Layer& layer, std::span<const View> inputs);

}  // namespace octavo
