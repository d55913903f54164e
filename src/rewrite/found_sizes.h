// Rules that keep kernels for nodes whose sizes the data decides.
#pragma once

#include "rewrite/rule.h"

namespace octavo {

std::optional<Patch> fix_found_channels(const Site& site);
// For the planner only.
std::optional<Patch> measure_before_resizing(const Site& site);

}  // namespace octavo
