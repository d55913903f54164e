// From ONNX's wire format to a graph. Weights stay in the file's mapping wherever their alignment allows.
#pragma once

#include "base/files.h"
#include "graph/graph.h"

namespace octavo {

struct ReadOptions {
  // Gives the bytes of an external data file. Without it, a model that has one is refused.
  std::function<Blob(const std::string& location)> external;
  // Lets the caller change an input's shape before anything is inferred from it. Unnamed free dimensions
  // have already been given names.
  std::function<Shape(const std::string& input, const Shape& declared)> input_shape;
  // The file is one that write_onnx made, so its nodes are taken as they are, names included.
  bool canonical = false;
};

struct Model {
  Graph graph;
  // Every node of the file, in its order. An empty or repeated name has become OpType_index.
  std::vector<std::string> node_names;
};

// Each node's notes.origins names the file's node that it came from. `source` names the bytes in messages.
Model read_onnx(const Blob& bytes, const std::string& source, const ReadOptions& options = {});
// External data is looked for in the model's folder, and may not leave it.
Model read_onnx_file(const std::filesystem::path& path, ReadOptions options = {});

}  // namespace octavo
