#include "cli/trtexec/named_list.h"

#include <algorithm>

#include "base/check.h"
#include "base/text.h"
#include "cli/values.h"

namespace octavo::cli::trtexec {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  return star != kNowhere && name.size() + 1 >= pattern.size() && name.starts_with(pattern.substr(0, star)) &&
         name.ends_with(pattern.substr(star + 1));
}

}  // namespace

NamedList::NamedList(std::string_view flag, std::string_view text) : flag_(flag) {
  while (!text.empty()) {
    const bool quoted = text.starts_with('\'');
    const size_t name_end = quoted ? text.find("':", 1) : text.substr(0, text.find(',')).rfind(':');
    if (name_end == kNowhere || name_end == 0)
      reject(flag, text.substr(0, text.find(',')), "name:value or 'name':value, with commas between them");
    const std::string_view name = quoted ? text.substr(1, name_end - 1) : text.substr(0, name_end);
    text.remove_prefix(name_end + (quoted ? 2 : 1));
    const std::string_view value = text.substr(0, text.find(','));
    items_.push_back({std::string(name), std::string(value)});
    text.remove_prefix(std::min(value.size() + 1, text.size()));
  }
}

const NamedList::Item* NamedList::find(const std::string& name) {
  const Item *exact = nullptr, *pattern = nullptr;
  for (Item& item : items_) {
    if (item.name != name && !matches(item.name, name)) continue;
    item.matched = true;
    (item.name == name ? exact : pattern) = &item;
  }
  return exact != nullptr ? exact : pattern;
}

std::optional<Extents> NamedList::find_shape(const std::string& name) {
  const Item* item = find(name);
  if (item == nullptr) return {};
  if (item->value.empty() || item->value == "scalar") return Extents{};
  Extents shape = parse_numbers<int64_t>(item->value, 'x');
  if (shape.empty() || std::ranges::min(shape) < 0)
    reject(flag_, item->name + ":" + item->value, "name:1x3x224x224, or name:scalar");
  return shape;
}

void NamedList::check_matched(const std::vector<TensorInfo>& inputs) const {
  const auto stray = std::ranges::find(items_, false, &Item::matched);
  if (stray == items_.end()) return;
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs) names.push_back(quote(input.name));
  refuse(fmt::format("{} names {}, which is not an input", flag_, quote(stray->name)),
         "name one of " + join(names, ", "));
}

}  // namespace octavo::cli::trtexec
