// Reports for scripts. docs/commands.md lists the keys, which stay.
#pragma once

#include "octavo/compare.h"
#include "report/report.h"
#include "report/timings.h"

namespace octavo {

// Any bytes as one JSON string, in ASCII and with its quotes.
std::string json_string(std::string_view text);

std::string plan_json(const Description& engine);
std::string timings_json(const Timings& timings);
std::string comparison_json(const Comparison& comparison);
// For the scripts in html/report, and free to change with them.
std::string report_json(const Report& report);

}  // namespace octavo
