// Chooses the layers that work on packed tokens, and proves that no real token's result can tell.
//
// Once a layer leaves out the padding, its result is *stale* there: unpacked, it holds zeros and not what the
// model would compute. So is all that follows from it token by token. Stale values may reach the model's
// outputs, or a reader that picks single tokens or masks them. Any other reader would spread them.
#pragma once

#include "plan/padding_mask.h"

namespace octavo {

struct PaddingRegion {
  // By place in the plan. All but the attentions have their tokens first.
  std::map<size_t, Layer> layers;
  std::string why_none;
};

PaddingRegion find_padding_region(const Plan& plan, const PaddingMask& mask);

// An operand of one of those layers with its tokens first. Empty for a mask, a zero point, and a step's
// input that is the same for all tokens.
std::optional<Operand> tokens_of_input(const Layer& layer, size_t input, const Tokens& tokens);
Operand tokens_of_output(const Layer& layer, size_t output, const Tokens& tokens);

}  // namespace octavo
