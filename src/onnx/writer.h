// From a graph to ONNX's wire format, at kOpset.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace octavo {

struct OnnxBytes {
  std::string model, external;
};

// With a `location`, all but the smallest constants go to `external`, aligned to 64 bytes, and the model
// refers to them by that file name.
OnnxBytes write_onnx(const Graph& graph, const std::string& location = {});

// The same without a copy of the external data, whose pieces go to `receive` in order. They live as long as
// the graph does. Returns the model.
using ByteSink = std::function<void(std::string_view)>;
std::string write_onnx(const Graph& graph, const std::string& location, const ByteSink& receive);

}  // namespace octavo
