// What Resize and Pad share: both are a table of source positions for each axis that they change.
#pragma once

#include "ops/geometry.h"

namespace octavo {

std::optional<Resampling> resize_resampling(const Graph& graph, const Node& node);
std::optional<Resampling> pad_resampling(const Graph& graph, const Node& node);

// The reference arithmetic of both. `fill` is a scalar of the input's type.
void resample(const std::vector<Resampling::Axis>& axes, const Tensor& input, const Tensor& fill,
              const Tensor& output);

}  // namespace octavo
