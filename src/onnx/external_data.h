// The files beside a model that hold its weights.
#pragma once

#include "base/files.h"

namespace octavo {

// `location` is as the model names it. Refuses one that leaves the model's folder.
Blob read_external_data(const std::filesystem::path& model, const std::string& location);

}  // namespace octavo
