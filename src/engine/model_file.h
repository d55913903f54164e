// Reads and writes ONNX files. Reading notes which files hold the model, so that none is written over.
#pragma once

#include "onnx/reader.h"

namespace octavo {

using Paths = std::vector<std::filesystem::path>;

// Adds the file and its external data to `sources`.
Model read_model_file(const std::filesystem::path& path, const ReadOptions& options, Paths& sources);

// Refuses a destination that is one of `sources`. `what` names it in the message.
void protect_sources(const Paths& sources, const std::filesystem::path& destination, std::string_view what);

// As ONNX, with its weights beside it under the same name and ".data". Neither replaces an earlier file until
// both are written, since a model is useless with another's weights.
void write_split_model(const Graph& graph, const std::filesystem::path& path, const Paths& sources);

// A short hash of each float constant of a graph as it was read, by name.
std::map<std::string, std::string> hash_weights(const Graph& graph);

}  // namespace octavo
