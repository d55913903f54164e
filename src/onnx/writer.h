// From a graph to ONNX's wire format, at kOpset.
#pragma once

#include "graph/graph.h"

namespace octavo {

struct OnnxBytes {
  std::string model, external;
};

// With a `location`, all but the smallest constants go to `external`, aligned to 64 bytes, and the model
// refers to them by that file name.
OnnxBytes write_onnx(const Graph& graph, const std::string& location = {});

}  // namespace octavo
