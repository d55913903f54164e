// A comparison, for people.
#pragma once

#include "octavo/compare.h"

namespace octavo {

// The outputs, top-1, a row for each layer, and last the advice.
std::string comparison_text(const Comparison& comparison);

// The advice's rules as flags of `octavo build`, quoted for a POSIX shell. Empty if it has none.
std::string advice_flags(const Advice& advice);

}  // namespace octavo
