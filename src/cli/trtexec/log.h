// trtexec's log: each line has the time and a level. Warnings and errors go to standard error.
#pragma once

#include "octavo/options.h"

namespace octavo::cli::trtexec {

// Each takes any number of lines.
void log_info(std::string_view text);
void log_warning(std::string_view text);
void log_error(std::string_view text);

// "=== title ===", the lines, and the empty one at which parsers stop.
void log_block(std::string_view title, const std::vector<std::string>& lines);

// The library's own messages, which are marked [TRT].
Observer log_observer(bool verbose);

}  // namespace octavo::cli::trtexec
