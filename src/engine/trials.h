// Runs a build's graphs on the calibration data, to learn how close they come to the float model.
#pragma once

#include "engine/calibration_data.h"
#include "quantize/examples.h"

namespace octavo {

// What a build is for.
struct Target {
  std::shared_ptr<Backend> device;
  // Gives the FP32 results, for which it compiles nothing, and stands in for a device that is absent.
  std::shared_ptr<Backend> cpu;
  PlanOptions options;
};

// Without roundings or constraints, and simplified. `graph` has been simplified, unless it has quantized
// nodes: simplify() would round the weights that the model holds as floats.
Graph float_model(Graph graph);

// The outputs of the simplified `graph` on each example, with the device's float types and the model's
// layouts.
std::vector<Batch> run_trial(const Graph& graph, std::span<const Example> examples,
                             const CalibrationData& data, const Target& target);

// Of the float outputs, if there are any: the size of an error in a class or an index means nothing.
Sqnrs output_sqnrs(std::span<const Example> examples, std::span<const Batch> outputs);

// On the samples that `data` has kept of those it gave. `engine` is the executable of `graph`, or null.
Accuracy measure_accuracy(const Graph& graph, const std::shared_ptr<const Executable>& engine,
                          const Graph& model, const CalibrationData& data, const Target& target);

}  // namespace octavo
