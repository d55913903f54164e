// Rules for lower_to_layers() that spell out nodes with windows.
#pragma once

#include "rewrite/rule.h"

namespace octavo {

std::optional<Patch> split_computed_bias(const Site& site);
std::optional<Patch> multiply_gathered_windows(const Site& site);
std::optional<Patch> split_local_response(const Site& site);

}  // namespace octavo
