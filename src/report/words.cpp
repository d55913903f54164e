#include "report/words.h"

#include <algorithm>

#include "base/text.h"

namespace octavo {

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string with_prefix(double number, std::string_view unit) {
  if (number >= 1e9) return fmt::format("{:.1f} G{}", number / 1e9, unit);
  if (number >= 1e6) return fmt::format("{:.1f} M{}", number / 1e6, unit);
  return fmt::format("{:.1f} k{}", number / 1e3, unit);
}

std::string percent(double share) {
  return fmt::format("{:.1f}%", share < 1 ? std::min(share * 100, 99.9) : 100);
}

std::string shortened(std::string_view name) {
  constexpr size_t kLongest = 64;
  if (name.size() <= kLongest) return printable(name);
  name.remove_prefix(name.size() - kLongest);
  while (!name.empty() && (name[0] & 0xc0) == 0x80) name.remove_prefix(1);
  return "..." + printable(name);
}

}  // namespace octavo
