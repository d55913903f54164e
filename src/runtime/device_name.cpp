#include "runtime/device_name.h"

#include <charconv>
#include <optional>

#include "base/check.h"
#include "base/text.h"

namespace octavo {
namespace {

// The number that makes up the rest of `text`. Architectures are also written with a letter: sm_90a.
std::optional<int> number_after(std::string_view text, std::string_view prefix,
                                std::string_view suffix = {}) {
  if (!text.starts_with(prefix)) return {};
  int number = 0;
  const auto [end, error] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number);
  const std::string_view rest = text.substr(end - text.data());
  return error == std::errc() && number >= 0 && (rest.empty() || rest == suffix) ? std::optional(number)
                                                                                 : std::nullopt;
}

}  // namespace

DeviceName parse_device_name(std::string_view name) {
  using Kind = DeviceName::Kind;
  if (name == "auto") return {Kind::kAuto};
  if (name == "cpu") return {Kind::kCpu};
  if (name == "cuda") return {Kind::kGpu};
  if (const auto ordinal = number_after(name, "cuda:")) return {Kind::kGpu, *ordinal};
  if (const auto architecture = number_after(name, "cuda:sm_", "a"))
    return {Kind::kArchitecture, *architecture};
  refuse("there is no device " + quote(name), "use auto, cpu, cuda, cuda:N or cuda:sm_XY");
}

}  // namespace octavo
