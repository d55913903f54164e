// Makes one product of a set of siblings, and one storage of their results'.
#pragma once

#include "plan/siblings.h"

namespace octavo {

// How many elements apart the pixels of its result lie.
int64_t pitch_of(const Layer& layer);
// A sibling's storage is going to be widened, so all that is in it must be channels of the sibling's pixels.
bool is_in_same_pixels(const Layer& sibling, const Operand& operand);

// `why` ends the merged layers' reasons. Returns where each old layer went.
std::vector<size_t> merge_sets(Plan& plan, std::span<const Siblings> sets, std::string_view why);

}  // namespace octavo
