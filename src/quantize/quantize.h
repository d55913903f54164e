// From a float graph to a Q/DQ graph: observe, choose ranges, place the roundings.
#pragma once

#include <filesystem>

#include "octavo/data.h"
#include "octavo/histogram.h"
#include "plan/plan.h"
#include "quantize/rescaling.h"

namespace octavo {

struct QuantizeOptions {
  // May be null. Its batches have the inputs' names and types, and each is one run of the model.
  DataSource* data = nullptr;
  // Optional. Remakes a graph for the batches of `data`, if it does not take them as it is.
  std::function<Graph(const Graph&)> fit_to_data;
  std::string calibrator = "auto";
  std::filesystem::path ranges;  // May be empty. Wins over calibration.
  bool symmetric = false;
  // The inputs and outputs that the caller holds as kInt8 or kUInt8 codes. No other output is ever rounded.
  std::map<std::string, DType> io_types;
  // May be null. The model before simplify(), so that `ranges` can name weights and tensors that it folded.
  const Graph* as_read = nullptr;
  int threads = 0;  // 0 for all.
  // May be null. Gets the graph as it is just before any rounding is added; its ids hold in the result.
  Graph* unrounded = nullptr;
  // May be null. Gets one for each tensor that was calibrated and is rounded.
  std::vector<TensorHistogram>* histograms = nullptr;
  bool invent_ranges = false;  // For timing: every tensor gets one range. There is no data and no file.
};

// Refuses anything but auto, minmax, entropy, percentile:P and mse.
void check_calibrator(const std::string& calibrator);

// `graph` has been simplified. Calibration runs in FP32 on `backend`, which is runnable. Honours the
// constraints in the nodes' notes, and writes there the reason for each product's precision. What is already
// quantized keeps its scales. `backend` may be null if there is no data. Returns the tensors that now differ
// from the model's.
Rescalings quantize_graph(Graph& graph, const QuantizeOptions& options,
                          const std::shared_ptr<Backend>& backend, const Observer& observer = {});

// Takes the Q/DQ nodes from the inputs and weights of nodes that are constrained to float, and from the
// results of those with an output constraint. With `everything`, takes them all.
void remove_quantization(Graph& graph, bool everything, const Observer& observer = {});

// The ranges of a Q/DQ graph: a TensorRT calibration cache if `path` ends in .cache, else JSON.
void write_ranges(const Graph& graph, const std::filesystem::path& path, const Observer& observer = {},
                  const Rescalings& rescalings = {});

}  // namespace octavo
