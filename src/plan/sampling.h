// A strided 1x1 convolution, such as the projection of a residual network, reads only some pixels. If nothing
// else outside a chain reads the tensor, the chain need not store the others.
//
// A chain says so with a last link, its *sampler*: a Map that copies those pixels from an inner tensor to the
// places that they have in the whole one. The convolution that reads them stays as it is.
#pragma once

#include "plan/layer.h"

namespace octavo {

// The sampler of what `reader` reads of `written`. Empty if that is all of it.
std::optional<Layer> make_sampler(const Operand& written, const Layer& reader);

// If the chain ends in a sampler, its steps down and across.
std::optional<std::array<int, 2>> sampling_of(const Chain& chain);

}  // namespace octavo
