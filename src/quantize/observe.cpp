#include "quantize/observe.h"

#include <cmath>

#include "base/parallel.h"
#include "base/text.h"
#include "runtime/runner.h"

namespace octavo {
namespace {

constexpr const char* kTask = "calibrating";

bool is_image(const Graph& graph, ValueId id) {
  const Value& value = graph.value(id);
  return value.rank() == 4 &&
         std::ranges::none_of(value.readers, [&](NodeId reader) { return graph.node(reader).is("MatMul"); });
}

Observed make_observed(const Graph& graph, ValueId id, const Calibrator& calibrator) {
  constexpr int64_t kMostChannels = 1 << 15;  // 64 MB of counts
  const Value& value = graph.value(id);
  const int axis = is_image(graph, id) ? 1 : value.rank() - 1;
  const int64_t size = axis >= 0 && value.shape[axis].is_constant() ? value.shape[axis].value() : 0;
  Histogram histogram = make_histogram(calibrator, size > 0 && size <= kMostChannels ? size : 1);
  return {histogram.channels() == size ? axis : kNone, std::move(histogram)};
}

// The same model with the wanted tensors as further outputs, and without the user's constraints.
std::shared_ptr<const Executable> make_probe(Graph graph, const std::set<ValueId>& wanted,
                                             const QuantizeOptions& quantize,
                                             const std::shared_ptr<Backend>& backend) {
  PlanOptions options;
  for (const NodeId node : graph.order()) graph.notes(node) = {};
  for (const ValueId id : wanted) {
    if (graph.is_input(id)) continue;
    if (!graph.is_output(id)) graph.add_output(id);
    if (is_image(graph, id)) options.io_formats[graph.value(id).name].channels_last = true;
  }
  if (quantize.fit_to_data) graph = quantize.fit_to_data(graph);
  return make_executable(backend, std::make_shared<Plan>(make_plan(std::move(graph), *backend, options)));
}

int64_t samples_in(const Batch& batch) {
  return batch.empty() || batch.begin()->second.rank() == 0 ? 1 : batch.begin()->second.shape()[0];
}

void count(const Graph& graph, const Batch& inputs, const Batch& outputs, Observations& observations,
           int threads) {
  std::vector<std::pair<Histogram*, Tensor>> jobs;
  for (auto& [id, observed] : observations) {
    const bool input = graph.is_input(id);
    const Tensor& tensor = (input ? inputs : outputs).at(graph.value(id).name);
    const bool reorder = input && observed.channel_axis == 1 && tensor.rank() == 4;
    jobs.emplace_back(&observed.histogram, reorder ? transposed(tensor, {0, 2, 3, 1}) : tensor);
  }
  int64_t elements = 0;
  for (const auto& job : jobs) elements += job.second.size();
  constexpr int64_t kWorthThreads = 1 << 17;
  parallel_for(jobs.size(), elements < kWorthThreads ? 1 : threads,
               [&](size_t i) { jobs[i].first->add(jobs[i].second.values<float>()); });
}

// The first tensor that was seen to hold a NaN, or else such an output; kNone if there is neither.
ValueId first_with_nan(const Graph& graph, const Observations& observations, const Batch& outputs) {
  for (const NodeId node : graph.order()) {
    const auto seen = observations.find(graph.node(node).output());
    if (seen == observations.end()) continue;
    const Range range = seen->second.histogram.range();
    if (std::isnan(range.low) || std::isnan(range.high)) return seen->first;
  }
  for (const ValueId id : graph.outputs()) {
    if (!is_float(graph.value(id).dtype)) continue;
    const Tensor floats = cast(outputs.at(graph.value(id).name), DType::kFloat32);
    if (std::ranges::any_of(floats.values<float>(), [](float x) { return std::isnan(x); })) return id;
  }
  return kNone;
}

}  // namespace

Observations observe(const Graph& graph, const std::set<ValueId>& wanted, const std::set<ValueId>& watched,
                     const Calibrator& calibrator, const QuantizeOptions& options,
                     const std::shared_ptr<Backend>& backend, const Observer& observer) {
  Observations observations;
  for (const ValueId id : wanted) observations.emplace(id, make_observed(graph, id, calibrator));
  std::set<ValueId> all = wanted;
  for (const ValueId id : watched)
    if (all.insert(id).second) observations.emplace(id, Observed{kNone, make_histogram(calibrator, 1)});
  Runner runner(make_probe(graph, all, options, backend));

  DataSource& data = *options.data;
  int64_t done = 0;
  ValueId with_nan = kNone;
  while (const std::optional<Batch> batch = data.next()) {
    if (done > 0) progress(observer, kTask, done, data.samples() > done ? data.samples() : 0);
    const Batch outputs = runner.run(*batch);
    count(graph, *batch, outputs, observations, options.threads);
    done += samples_in(*batch);
    if (with_nan != kNone) continue;
    with_nan = first_with_nan(graph, observations, outputs);
    if (with_nan != kNone)
      warn(observer,
           fmt::format("the model computes a NaN in {} from {}; check the data and its preprocessing",
                       quote(graph.value(with_nan).name), data.origin()));
  }
  if (done == 0) refuse("there are no calibration samples in " + data.origin(), "give at least one sample");
  progress(observer, kTask, done, done);
  return observations;
}

}  // namespace octavo
