#include "engine/trials.h"

#include <algorithm>

#include "base/arrays.h"
#include "base/batches.h"
#include "plan/node_kinds.h"
#include "quantize/quantize.h"
#include "quantize/remove.h"
#include "quantize/selection.h"
#include "rewrite/rewrite.h"

namespace octavo {
namespace {

std::vector<Batch> run_on(const std::shared_ptr<const Executable>& executable,
                          std::span<const Example> examples) {
  Runner runner(executable);
  std::vector<Batch> results;
  for (const Example& example : examples) {
    Batch inputs;
    for (const Port& port : executable->plan->inputs)
      inputs[port.name] = cast(example.inputs.at(port.name), port.dtype);
    Batch& outputs = results.emplace_back(runner.run(inputs));
    std::erase_if(outputs, [&](const auto& output) { return !example.outputs.contains(output.first); });
    for (auto& [name, tensor] : outputs) tensor = cast(tensor, example.outputs.at(name).dtype());
  }
  return results;
}

// Calibration samples need not fit the shapes that the engine is built for, and a detector is not judged by
// its own outputs.
bool takes(const Plan& plan, const Example& example) {
  for (const auto& [name, tensor] : example.outputs)
    if (std::ranges::count(plan.outputs, name, &Port::name) == 0) return false;
  try {
    bind_shapes(plan, batch_shapes(example.inputs));
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

Graph float_model(Graph graph) {
  forget_constraints(graph);
  // Some pairs show only once the graph has been simplified.
  for (int pass = 0; pass < 2 && has_quantized_nodes(graph); ++pass) {
    remove_quantization(graph, /*everything=*/true);
    simplify(graph);
  }
  return graph;
}

std::vector<Batch> run_trial(const Graph& graph, std::span<const Example> examples,
                             const CalibrationData& data, const Target& target) {
  // The roundings of 8-bit inputs and outputs are in the graph.
  PlanOptions options{.float_type = target.options.float_type};
  for (const auto& [name, format] : target.options.io_formats)
    if (format.dtype == DType::kFloat16) options.io_formats[name].dtype = format.dtype;
  const std::shared_ptr<Backend>& backend = target.device->traits().runnable ? target.device : target.cpu;
  Graph fitted = data.fitted(graph);
  expose_before_selection(fitted);
  return run_on(make_untuned(std::move(fitted), backend, options), examples);
}

Sqnrs output_sqnrs(std::span<const Example> examples, std::span<const Batch> outputs) {
  Sqnrs sums;
  for (size_t i = 0; i < examples.size(); ++i) {
    Batch expected = examples[i].outputs;
    std::erase_if(expected, [](const auto& output) { return !is_float(output.second.dtype()); });
    add_sqnrs(sums, expected.empty() ? examples[i].outputs : expected, outputs[i]);
  }
  return sums;
}

Accuracy measure_accuracy(const Graph& graph, const std::shared_ptr<const Executable>& engine,
                          const Graph& model, const CalibrationData& data, const Target& target) {
  const std::vector<Example> examples = make_examples(data.fitted(model), data.seen().batches, target.cpu);
  const bool fits =
      engine && target.options.io_formats.empty() && !target.options.skip_padding &&
      std::ranges::all_of(examples, [&](const Example& one) { return takes(*engine->plan, one); });
  const std::vector<Batch> outputs =
      fits ? run_on(engine, examples) : run_trial(graph, examples, data, target);
  Accuracy accuracy{.samples = data.seen().samples};
  for (const auto& [name, sqnr] : output_sqnrs(examples, outputs)) accuracy.sqnr_db[name] = sqnr.db();
  return accuracy;
}

}  // namespace octavo
