// Results go to standard output, and everything else to standard error.
#pragma once

#include "octavo/options.h"

namespace octavo::cli {

// Throws if the text cannot be written.
void print_result(std::string_view text);
// A line of its own, such as "warning: ...".
void print_message(std::string_view label, std::string_view text);

// Does the work, and tells `report` what went wrong. 0 is done, 2 the user's fault, and 1 anything else.
int exit_status_of(const std::function<void()>& work, const std::function<void(std::string_view)>& report);

// Prints warnings, details if `verbose`, and a progress bar if standard error is a terminal.
Observer console_observer(bool verbose);

}  // namespace octavo::cli
