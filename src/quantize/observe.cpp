#include "quantize/observe.h"

#include <cmath>

#include "base/batches.h"
#include "base/parallel.h"
#include "base/text.h"
#include "ops/control_flow.h"
#include "quantize/examples.h"
#include "quantize/filters.h"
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
  const int channels = histogram.channels();
  return {channels == size ? axis : kNone, std::move(histogram),
          Peaks(calibrator.kind == Calibrator::Kind::kAuto ? channels : 0)};
}

// The same model with the wanted tensors as further outputs, and without the user's constraints.
std::shared_ptr<const Executable> make_probe(Graph graph, const std::set<ValueId>& wanted,
                                             const QuantizeOptions& quantize,
                                             const std::shared_ptr<Backend>& backend) {
  PlanOptions options;
  edit_graphs(graph, [](Graph& part) {
    for (const NodeId node : part.order()) part.notes(node) = {};
  });
  for (const ValueId id : wanted) {
    if (graph.is_input(id)) continue;
    if (!graph.is_output(id)) graph.add_output(id);
    if (is_image(graph, id)) options.io_formats[graph.value(id).name].channels_last = true;
  }
  if (quantize.fit_to_data) graph = quantize.fit_to_data(graph);
  return make_untuned(std::move(graph), backend, options);
}

// One input may be empty beside others that are not, as a list is that a Loop has yet to fill.
int64_t samples_in(const Batch& batch) {
  for (const auto& [name, tensor] : batch)
    if (const int64_t samples = tensor.rank() == 0 ? 1 : tensor.shape()[0]; samples > 0) return samples;
  return batch.empty() ? 1 : 0;
}

void count(const Graph& graph, const Batch& inputs, const Batch& outputs, Calibration& calibration,
           int threads) {
  struct Job {
    Observed* observed;
    Tensor tensor;
    std::set<RowSample*> samples;
  };
  std::map<ValueId, std::set<RowSample*>> samples;
  for (const auto& [product, sample] : calibration.rows)
    samples[graph.node(product).input(0)].insert(sample.get());
  std::vector<Job> jobs;
  int64_t elements = 0;
  for (auto& [id, observed] : calibration.tensors) {
    const bool input = graph.is_input(id);
    const Tensor& tensor = (input ? inputs : outputs).at(graph.value(id).name);
    const bool reorder = input && observed.channel_axis == 1 && tensor.rank() == 4;
    jobs.push_back({&observed, reorder ? transposed(tensor, {0, 2, 3, 1}) : tensor, samples[id]});
    elements += tensor.size();
  }
  const uint64_t seed = calibration.rows.empty() ? 0 : seed_of(inputs);
  constexpr int64_t kWorthThreads = 1 << 17;
  parallel_for(jobs.size(), elements < kWorthThreads ? 1 : threads, [&](size_t i) {
    const Job& job = jobs[i];
    job.observed->histogram.add(job.tensor.values<float>());
    job.observed->peaks.add(job.tensor.values<float>());
    for (RowSample* sample : job.samples) sample->add(job.tensor, seed, real_tokens(inputs, job.tensor));
  });
}

void note_sizes(const Graph& graph, const Batch& inputs, Bindings& sizes) {
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    const auto given = inputs.find(input.name);
    for (int axis = 0; given != inputs.end() && axis < input.rank(); ++axis)
      if (const std::optional<std::string> symbol = input.shape[axis].symbol_name())
        sizes[*symbol] = std::max(sizes[*symbol], given->second.shape()[axis]);
  }
}

// The first tensor that was seen to hold a NaN, or else such an output; kNone if there is neither.
ValueId first_with_nan(const Graph& graph, const Observations& observations, const Batch& outputs) {
  for (const NodeId node : graph.order()) {
    const auto seen = observations.find(graph.node(node).output());
    if (seen == observations.end()) continue;
    const Range range = seen->second.histogram.range();
    if (std::isnan(range.low) || std::isnan(range.high)) return seen->first;
  }
  for (const ValueId id : graph.outputs())
    if (has_nan(outputs.at(graph.value(id).name))) return id;
  return kNone;
}

}  // namespace

Calibration observe(const Graph& graph, const std::set<ValueId>& wanted, const std::set<ValueId>& watched,
                    std::vector<NodeId> products, const Calibrator& calibrator,
                    const QuantizeOptions& options, const std::shared_ptr<Backend>& backend,
                    const Observer& observer) {
  Calibration calibration;
  Observations& observations = calibration.tensors;
  for (const ValueId id : wanted) observations.emplace(id, make_observed(graph, id, calibrator));
  std::erase_if(products, [&](NodeId id) {
    const Node& node = graph.node(id);
    const auto input = observations.find(node.input(0));
    return !has_float_filters(graph, node) || input == observations.end() ||
           input->second.channel_axis != channel_axis_of(graph, node);
  });
  calibration.rows = make_row_samples(graph, products);
  std::set<ValueId> all = wanted;
  for (const ValueId id : watched)
    if (all.insert(id).second)
      observations.emplace(id, Observed{kNone, make_histogram(calibrator, 1), Peaks()});
  Runner runner(make_probe(graph, all, options, backend));

  DataSource& data = *options.data;
  int64_t done = 0;
  ValueId with_nan = kNone;
  while (const std::optional<Batch> batch = data.next()) {
    if (done > 0) progress(observer, kTask, done, data.samples() > done ? data.samples() : 0);
    const Batch outputs = runner.run(*batch);
    count(graph, *batch, outputs, calibration, options.threads);
    note_sizes(graph, *batch, calibration.sizes);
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
  return calibration;
}

}  // namespace octavo
