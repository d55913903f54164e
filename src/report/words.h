// Numbers and names in sentences.
#pragma once

#include <string>
#include <string_view>

namespace octavo {

// "1 layer", "2 layers"
std::string counted(size_t count, std::string_view noun);
// "1.5 MB"
std::string with_prefix(double number, std::string_view unit);
// Never "100.0%" while anything is left.
std::string percent(double share);
// Some exporters make names of hundreds of characters, whose end tells the most. The result is printable.
std::string shortened(std::string_view name);

}  // namespace octavo
