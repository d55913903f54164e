// Some matrix products read a few huge values on a few tokens. Neither their input's grid nor their weights'
// can hold those and still resolve the ordinary tokens.
#pragma once

#include "quantize/compensate.h"
#include "quantize/importance.h"

namespace octavo {

// The signal-to-noise ratio, in dB, that INT8 leaves in the product's result for its sampled rows. Each row
// counts alike, however strong. The graph is still as the user has it.
double estimate_sqnr(const Graph& graph, NodeId product, const SeenInput& input,
                     const ChannelWeights& importance);

// Of the products with these estimates, the worst ones, with the reasons, as long as over 90% of the model's
// multiply-adds at these sizes are left to the others of `int8_products`.
std::map<NodeId, std::string> choose_hopeless(const Graph& graph, const std::map<NodeId, double>& estimates,
                                              const std::vector<NodeId>& int8_products, Bindings sizes);

}  // namespace octavo
