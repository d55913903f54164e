// Group normalization is an InstanceNormalization between two Reshapes. These rules make both Reshapes views
// of any layout, and bring the gain, the shift and the activation next to the norm, where they fuse.
#pragma once

#include "rewrite/rule.h"

namespace octavo {

std::optional<Patch> unflatten_groups(const Site& site);
std::optional<Patch> sink_ungrouping(const Site& site);

}  // namespace octavo
