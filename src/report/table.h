// Columns of text for a terminal.
#pragma once

#include <string>
#include <vector>

namespace octavo {

using TableRow = std::vector<std::string>;

// `alignment` has an 'l' or an 'r' for each column. Cells may hold any bytes.
std::string format_table(const std::vector<TableRow>& rows, std::string_view alignment);

}  // namespace octavo
