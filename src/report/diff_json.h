// A diff for scripts, and as a page that draws the same JSON. docs/diff.md lists the keys, which stay.
#pragma once

#include "report/diff_text.h"

namespace octavo {

std::string diff_json(const Difference& difference, const EngineNames& names = {"A", "B"});
std::string diff_html(const Difference& difference, const EngineNames& names = {"A", "B"});

}  // namespace octavo
