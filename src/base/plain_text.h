// Text files as editors, shells and scripts save them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace octavo {

// From UTF-8 or UTF-16 to UTF-8, with no byte-order mark, and no NUL at the end as a C string has.
std::string decode_text(std::string_view bytes);

std::string_view trim_blanks(std::string_view text);

struct NumberedLine {
  int number;  // From 1.
  std::string_view text;
};

// Trimmed, and without those that are blank. Any line ending will do.
std::vector<NumberedLine> filled_lines(std::string_view text);

// All of `text`, but for blanks around it. Takes inf and nan.
std::optional<double> parse_number(std::string_view text);

}  // namespace octavo
