// Makes a transformer leave out the padding at the ends of its sequences; see Packing and docs/padding.md.
//
// What back ends may take for granted of a layer with `starts`: that is its last input. An Attention attends
// to its own tokens, and its mask is not packed. In any other layer, the operands are [batch, tokens, ...],
// and each is either packed or the same for all tokens. A Product has rank 3.
#pragma once

#include "plan/plan.h"

namespace octavo {

// For a plan in which no output lies on an input yet. Warns once if it can skip nothing.
void skip_padding(Plan& plan, const Backend& backend, const Observer& observer);

bool skips_padding(const Plan& plan);

}  // namespace octavo
