#include "report/table.h"

#include <algorithm>

#include "base/text.h"

namespace octavo {
namespace {

// One very long cell pushes its own row out of line, and leaves the others readable.
constexpr size_t kWidestColumn = 48;

size_t characters(const std::string& text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

std::string format_table(const std::vector<TableRow>& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const TableRow& row : rows)
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::clamp(characters(printable(row[column])), widths[column], kWidestColumn);

  std::string text;
  for (const TableRow& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string cell = printable(row[column]);
      const std::string padding(widths[column] - std::min(characters(cell), widths[column]), ' ');
      text += alignment[column] == 'r' ? padding + cell : cell + padding;
      text += "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace octavo
