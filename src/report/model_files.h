// The files that hold a model, which no report on it may replace.
#pragma once

#include <string>
#include <vector>

namespace octavo {

// The model's own path, and those of its external data as far as it can be read.
std::vector<std::string> model_files(const std::string& model);

}  // namespace octavo
