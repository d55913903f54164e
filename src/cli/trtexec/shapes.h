// The shapes to build for and those to run, from trtexec's flags.
#pragma once

#include "cli/trtexec/arguments.h"
#include "octavo/build.h"
#include "octavo/model.h"

namespace octavo::cli::trtexec {

// Reads --onnx at the shapes that the engine will be tuned for, and puts their ranges in `options`.
ModelInfo describe_shaped_model(const Arguments& arguments, BuildOptions& options);

// Those that --shapes gives, as the engine takes them.
Shapes shapes_to_run(const Arguments& arguments, const Engine& engine);

}  // namespace octavo::cli::trtexec
