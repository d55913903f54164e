#include "data/names.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "base/text.h"

namespace octavo {
namespace {

std::string listed(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 16;  // An archive may have an array for each of thousands of samples.
  std::vector<std::string> quoted;
  for (size_t i = 0; i < std::min(names.size(), kMostShown); ++i)
    quoted.push_back(names[i].empty() ? "an unnamed array" : quote(names[i]));
  if (names.size() > kMostShown) quoted.push_back(fmt::format("and {} more", names.size() - kMostShown));
  return names.empty() ? "nothing" : join(quoted, ", ");
}

}  // namespace

std::string shape_text(const TensorInfo& tensor) {
  std::vector<std::string> sizes;
  sizes.reserve(tensor.shape.size());
  for (const Dimension& dimension : tensor.shape)
    sizes.push_back(dimension.is_free() ? dimension.expression : std::to_string(dimension.size));
  return "[" + join(sizes, ", ") + "]";
}

std::vector<std::string> arrays_for_inputs(const std::vector<std::string>& names,
                                           const std::vector<ExpectedInput>& inputs,
                                           const std::string& origin) {
  if (inputs.size() == 1 && names.size() == 1 && (names[0].empty() || names[0] == "arr_0")) return names;
  const std::set<std::string_view> present(names.begin(), names.end());
  std::vector<std::string> wanted, missing;
  for (const ExpectedInput& input : inputs) {
    wanted.push_back(input.tensor.name);
    if (!present.contains(wanted.back())) missing.push_back(wanted.back());
  }
  if (!missing.empty())
    refuse(fmt::format("{} has no array for input {}; it holds {}", origin, listed(missing), listed(names)),
           fmt::format("save an .npz file whose keys are {}", listed(wanted)));
  return wanted;
}

}  // namespace octavo
