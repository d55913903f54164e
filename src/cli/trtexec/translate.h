// From trtexec's flags to Octavo's options.
#pragma once

#include "cli/trtexec/arguments.h"
#include "octavo/build.h"

namespace octavo::cli::trtexec {

LoadOptions load_options(const Arguments& arguments);
// Reads the model, since the flags name its inputs and layers by patterns or by their order.
BuildOptions build_options(const Arguments& arguments);

}  // namespace octavo::cli::trtexec
