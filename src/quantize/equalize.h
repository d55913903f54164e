// One scale serves all of a tensor's channels, so weak channels get few steps. Where only convolutions write
// and read a tensor, and all between them commutes with a positive factor, the writers can multiply a weak
// channel and the readers divide it again: the model computes the same, and no layer is added.
#pragma once

#include "quantize/observe.h"

namespace octavo {

// For each tensor that has changed, what each channel was multiplied by.
using ChannelFactors = std::map<ValueId, std::vector<float>>;

// Factors are at least 1 and leave the strongest channel as it is, so a tensor's range still fits the model
// as the user has it. The tensors and weights in `fixed` do not change. Ids stay valid.
ChannelFactors equalize_channels(Graph& graph, const Observations& observations,
                                 const std::set<ValueId>& fixed);

// Part of the name of weights that this has changed, whose ranges no longer fit the user's model.
constexpr std::string_view kEqualizedMark = "_equalized";

}  // namespace octavo
