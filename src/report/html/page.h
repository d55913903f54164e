// One HTML file that needs nothing else: styles, data, and the scripts that draw the data.
#pragma once

#include <string>
#include <vector>

#include "base/embedded.h"

namespace octavo {

struct Page {
  std::string title;  // Any bytes.
  // Styles and scripts by their paths in this folder, in order. page.css and page.js always come first.
  std::vector<std::string_view> assets;
  std::string json;  // Scripts find it parsed, as `data`. Nothing in it can become markup.
};

std::string page_html(const Page& page);

// This folder's .css and .js files.
std::span<const EmbeddedFile> page_assets();

}  // namespace octavo
