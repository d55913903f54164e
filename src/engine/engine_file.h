// The contents of an engine file. The lasting part says what the model is, whatever the device or release.
// The cached part only saves time, and whatever of it does not fit is ignored.
#pragma once

#include "base/files.h"
#include "engine/manifest.h"
#include "plan/timing_cache.h"

namespace octavo {

// The entry of EngineFile::tactics that holds the fingerprint of the device that they were chosen for.
constexpr const char* kTunedOnKey = "tuned on";

struct EngineFile {
  Manifest manifest;
  Blob model, weights;  // ONNX, and its external data.

  TimingCache tactics;
  Binaries binaries;
};

// Fills in the model and the weights, and the manifest's notes and aliases.
void store_graph(const Graph& graph, EngineFile& file);
// Its constants lie in `file.weights`, and keep that alive.
Graph stored_graph(const EngineFile& file);

EngineFile read_engine_file(const std::filesystem::path& path);
void write_engine_file(const EngineFile& file, const std::filesystem::path& path);
// `name` is for messages.
EngineFile decode_engine_file(std::string_view bytes, const std::string& name);
std::string encode_engine_file(const EngineFile& file);
size_t engine_file_bytes(const EngineFile& file);

}  // namespace octavo
