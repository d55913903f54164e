// Text for people: messages, and names that came from a model.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

#include "octavo/options.h"

namespace octavo {

// Control characters and broken UTF-8 become escapes, so that a name cannot drive a terminal.
std::string printable(std::string_view text);
// printable(), in single quotes.
std::string quote(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
// "1x3x224x224", or "scalar".
std::string shape_text(const Extents& shape);

void warn(const Observer& observer, const std::string& message);
void detail(const Observer& observer, const std::string& message);
void progress(const Observer& observer, const std::string& task, int64_t done, int64_t total);

}  // namespace octavo
