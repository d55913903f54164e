#include "quantize/examples.h"

#include "quantize/selection.h"

namespace octavo {

std::shared_ptr<const Executable> make_untuned(Graph graph, const std::shared_ptr<Backend>& backend,
                                               const PlanOptions& options) {
  return make_executable(backend, std::make_shared<Plan>(make_plan(std::move(graph), *backend, options)));
}

std::vector<Example> make_examples(Graph model, std::vector<Batch> batches,
                                   const std::shared_ptr<Backend>& backend, bool own_outputs) {
  const std::set<std::string> selected =
      own_outputs ? std::set<std::string>{} : expose_before_selection(model);
  for (const NodeId id : model.order()) model.notes(id) = {};  // A constraint may ask for FP16.
  Runner runner(make_untuned(std::move(model), backend));
  std::vector<Example> examples;
  examples.reserve(batches.size());
  for (Batch& inputs : batches) {
    Batch outputs = runner.run(inputs);
    for (const std::string& name : selected) outputs.erase(name);
    examples.push_back({std::move(inputs), std::move(outputs)});
  }
  return examples;
}

Sqnrs measure_sqnr(Graph graph, std::span<const Example> examples, const std::shared_ptr<Backend>& backend) {
  expose_before_selection(graph);
  Runner runner(make_untuned(std::move(graph), backend));
  Sqnrs sums;
  for (const Example& example : examples) add_sqnrs(sums, example.outputs, runner.run(example.inputs));
  return sums;
}

}  // namespace octavo
