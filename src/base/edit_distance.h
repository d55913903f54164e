// For naming what the user may have meant.
#pragma once

#include <string_view>

namespace octavo {

// The fewest insertions, deletions and replacements that turn one text into the other.
size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace octavo
