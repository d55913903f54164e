// `octavo trtexec`: TensorRT's command line, translated to the public API. docs/tensorrt.md has the flags.
#pragma once

#include <span>

namespace octavo::cli {

// `command` is the whole command line, and `flags` its end. Logs its own errors, and returns the exit status.
int trtexec_command(std::span<char* const> command, std::span<char* const> flags);

}  // namespace octavo::cli
