// From the fine counts of a tensor's values to the few bins that an engine keeps and a report draws.
#pragma once

#include <optional>

#include "octavo/histogram.h"
#include "quantize/histogram.h"

namespace octavo {

// `quantizer` is the tensor's Q node. Values count as spread evenly over each of `bins`, whose edges may come
// in either order. Empty if there are none, or if the Q has no single, positive scale.
std::optional<TensorHistogram> tensor_histogram(const Graph& graph, const Node& quantizer,
                                                std::span<const Histogram::Bin> bins);

}  // namespace octavo
