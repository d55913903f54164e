// Makes one layer of several, for a kernel that keeps what they pass on in the chip; see Chain.
#pragma once

#include <span>

#include "plan/layer.h"

namespace octavo {

// Operands that have the same `storage` are views of one tensor, which the latest link wrote if any did. An
// output is stored unless a later link reads it and `needed` says that nothing else does. Empty if no later
// link reads one of them, or if a link reads more of a tensor than the chain wrote.
std::optional<Layer> make_chain(std::vector<Layer> links,
                                const std::function<bool(size_t link, size_t output)>& needed);

// The layers in order, with each chain's links in its place.
std::vector<const Layer*> without_chains(std::span<const Layer> layers);

}  // namespace octavo
