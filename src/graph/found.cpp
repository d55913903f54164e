#include "graph/found.h"

#include <algorithm>

#include "base/text.h"

namespace octavo {
namespace {

constexpr std::string_view kFoundPrefix = "found";

}  // namespace

std::string found_name(const std::string& node, size_t index) {
  return fmt::format("{}{}({})", kFoundPrefix, index == 0 ? "" : std::to_string(index + 1), node);
}

bool is_found_name(std::string_view name) {
  if (!name.starts_with(kFoundPrefix)) return false;
  const size_t after = name.find_first_not_of("0123456789", kFoundPrefix.size());
  return after != std::string_view::npos && name[after] == '(';
}

bool is_from_data(const Dim& size) {
  std::set<std::string> names;
  size.collect_symbols(names);
  return std::ranges::any_of(names, is_found_name);
}

bool is_from_data(const Shape& shape) {
  return std::ranges::any_of(shape, [](const Dim& size) { return is_from_data(size); });
}

void collect_found_names(const Shape& shape, std::set<std::string>& names) {
  std::set<std::string> all;
  for (const Dim& size : shape) size.collect_symbols(all);
  for (const std::string& name : all)
    if (is_found_name(name)) names.insert(name);
}

}  // namespace octavo
