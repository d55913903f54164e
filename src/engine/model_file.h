// Reads an ONNX file, and notes which files hold the model, so that none is written over.
#pragma once

#include "onnx/reader.h"

namespace octavo {

using Paths = std::vector<std::filesystem::path>;

// Adds the file and its external data to `sources`.
Model read_model_file(const std::filesystem::path& path, const ReadOptions& options, Paths& sources);

// Refuses a destination that is one of `sources`. `what` names it in the message.
void protect_sources(const Paths& sources, const std::filesystem::path& destination, std::string_view what);

// A short hash of each float constant of a graph as it was read, by name.
std::map<std::string, std::string> hash_weights(const Graph& graph);

}  // namespace octavo
