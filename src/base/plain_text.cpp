#include "base/plain_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "base/check.h"

namespace octavo {
namespace {

std::string from_utf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) refuse("it is UTF-16 that ends within a character", "write the file again");
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), bytes.size());
  if (big_endian)
    for (char16_t& unit : units) unit = __builtin_bswap16(unit);
  try {
    // The one conversion of the standard library that is not deprecated, and iconv needs modules on disk.
    return std::filesystem::path(units).string();
  } catch (const std::filesystem::filesystem_error&) {
    refuse("it is UTF-16 with a broken character", "save it as UTF-8");
  }
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  // UTF-16 that has no mark shows by the zero half of its first characters.
  const auto zero_halves = [&](size_t at) {
    return bytes.size() >= 4 && bytes[at] == 0 && bytes[at + 2] == 0 && bytes[1 - at] != 0 &&
           bytes[3 - at] != 0;
  };
  const bool big_endian = bytes.starts_with("\xfe\xff") || zero_halves(0);
  const bool wide = big_endian || bytes.starts_with("\xff\xfe") || zero_halves(1);
  std::string text = wide ? from_utf16(bytes, big_endian) : std::string(bytes);
  text.erase(text.find_last_not_of('\0') + 1);
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

std::string_view trim_blanks(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::vector<NumberedLine> filled_lines(std::string_view text) {
  std::vector<NumberedLine> lines;
  for (int number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    if (const std::string_view line = trim_blanks(text.substr(0, end)); !line.empty())
      lines.push_back({number, line});
    text.remove_prefix(std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size()));
  }
  return lines;
}

std::optional<double> parse_number(std::string_view text) {
  text = trim_blanks(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const char *first = text.data(), *end = first + text.size();
  const auto [stop, error] = std::from_chars(first, end, value);
  if (stop != end || error == std::errc::invalid_argument) return {};
  if (error != std::errc::result_out_of_range) return value;
  const bool tiny = text.find('-', 1) != std::string_view::npos;
  return tiny ? 0 : text.starts_with('-') ? -INFINITY : INFINITY;
}

}  // namespace octavo
