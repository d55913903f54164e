// Engines in memory, in the format of their files.
#pragma once

#include "octavo/engine.h"

namespace octavo {

std::string to_bytes(const Engine& engine);
// The bytes are not needed afterwards.
Engine load_from_bytes(std::string_view engine, const LoadOptions& options = {});

}  // namespace octavo
