#include "report/html/page.h"

#include <algorithm>

#include "base/check.h"
#include "base/text.h"

namespace octavo {
namespace {

std::string as_html_text(std::string_view text) {
  std::string html;
  for (const char c : printable(text)) html += c == '<' ? "&lt;" : c == '&' ? "&amp;" : std::string(1, c);
  return html;
}

// JSON has '<' only inside strings, where an escape means the same, and line breaks only outside them.
std::string as_script_text(std::string_view json) {
  std::string text;
  bool indenting = false;
  for (const char c : json) {
    indenting = c == '\n' || (indenting && c == ' ');
    if (c == '<') {
      text += "\\u003c";
    } else if (!indenting) {
      text += c;
    }
  }
  return text;
}

std::string_view asset_text(std::string_view path) {
  const std::span<const EmbeddedFile> assets = page_assets();
  const auto found = std::ranges::find(assets, path, &EmbeddedFile::path);
  check(found != assets.end(), "a page names a style or a script that was not embedded");
  return found->text;
}

}  // namespace

std::string page_html(const Page& page) {
  std::string styles(asset_text("page.css")), scripts(asset_text("page.js"));
  for (const std::string_view path : page.assets)
    (path.ends_with(".css") ? styles : scripts) += asset_text(path);
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{}</title>
<style>
{}</style>
</head>
<body>
<noscript>This page draws itself with JavaScript.</noscript>
<script type="application/json" id="data">{}</script>
<script>
{}</script>
</body>
</html>
)",
                     as_html_text(page.title), styles, as_script_text(page.json), scripts);
}

}  // namespace octavo
