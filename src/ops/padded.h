// Forms of NonMaxSuppression and NonZero whose sizes follow from their inputs', so that a kernel can run
// them. Each has the standard operator's inputs and attributes. It gives a result that is as long as it could
// ever be, and the INT64 count of the entries at its start that mean something. Only the planner sees them.
#pragma once

#include "graph/operator.h"

namespace octavo {

constexpr std::string_view kPaddedSuppression = "octavo.NonMaxSuppression", kPaddedNonZero = "octavo.NonZero";
// An attribute of the first. If it is 1, the rows past the count are 0, which names a box that exists.
constexpr const char* kClearsPadding = "clears_padding";

const Operator& padded_suppression();
const Operator& padded_non_zero();

}  // namespace octavo
