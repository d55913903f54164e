// The runners take and give arrays as an ONNX model whose outputs are constants.
#pragma once

#include "onnx/reader.h"
#include "onnx/writer.h"
#include "ops/evaluate.h"

namespace octavo {

inline Batch decode_batch(const Blob& model) {
  Batch batch = evaluate_graph(read_onnx(model, "the inputs").graph, {});
  batch.erase("(nothing)");  // A graph needs an output even when there is nothing to feed.
  return batch;
}

inline std::string encode_batch(const Batch& batch) {
  Graph graph;
  for (const auto& [name, tensor] : batch) graph.add_output(graph.add_constant(name, tensor));
  return write_onnx(graph).model;
}

}  // namespace octavo
