#include "cli/trtexec/inference.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/arrays.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/trtexec/log.h"
#include "cli/trtexec/named_list.h"
#include "cli/trtexec/results.h"
#include "cli/values.h"
#include "report/inspector.h"

namespace octavo::cli::trtexec {
namespace {

constexpr double kDefaultSeconds = 3, kDaySeconds = 86400, kDayMs = 1000 * kDaySeconds;
constexpr int kMostRuns = 100'000'000, kMostStreams = 64;

NamedList input_list(const Arguments& arguments) { return {"--loadInputs", arguments.list("--loadInputs")}; }

void read_into(const Tensor& tensor, const std::string& name, const std::string& path) {
  const Blob file = read_file(path, "input");
  const std::string sizes =
      fmt::format("{} has {} bytes, and the input {}, which is {} {}, has {}", quote(path), file.bytes.size(),
                  quote(name), type_name(tensor.dtype()), shape_text(tensor.shape()), tensor.bytes());
  if (file.bytes.size() != tensor.bytes() && file.bytes.size() != 2 * tensor.bytes())
    refuse(sizes, "write the values in the input's own type, with no header");
  if (file.bytes.size() != tensor.bytes())
    log_warning(sizes + "; only the first half is read, and not converted");
  if (tensor.size() > 0) std::memcpy(tensor.data(), file.bytes.data(), tensor.bytes());
}

// Random floats are trtexec's. Integers stay the library's, which keeps a token id within its table.
Batch make_inputs(const Arguments& arguments, const Engine& engine, Batch inputs) {
  NamedList files = input_list(arguments);
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): runs should repeat.
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (auto& [name, tensor] : inputs) {
    const NamedList::Item* file = files.find(name);
    if (file != nullptr) {
      read_into(tensor, name, file->value);
    } else if (is_float(tensor.dtype())) {
      const Tensor values(DType::kFloat32, tensor.shape());
      for (float& value : values.values<float>()) value = uniform(random);
      tensor = cast(values, tensor.dtype());
    }
    log_info(fmt::format("Input binding for {} with dimensions {} has {}", printable(name),
                         shape_text(tensor.shape()),
                         file != nullptr ? "the values of " + quote(file->value) : "random values"));
  }
  files.check_matched(engine.inputs());
  return inputs;
}

}  // namespace

Inference::Inference(const Arguments& arguments)
    : arguments_(arguments),
      endless_(arguments.number("--duration", 0, -1, kDaySeconds) == -1),
      warm_up_ms_(arguments.number("--warmUp", 200, 0, kDayMs)),
      streams_(arguments.integer("--infStreams", 1, 1, kMostStreams)),
      averaged_runs_(arguments.integer("--avgRuns", 10, 1, kMostRuns)) {
  pace_ = {
      .seconds = endless_ ? kDefaultSeconds : arguments.number("--duration", kDefaultSeconds, 0, kDaySeconds),
      .least_runs = std::max<size_t>(arguments.integer("--iterations", 10, 0, kMostRuns), 1),
      .copies = !arguments.has("--noDataTransfers"),
      .idle_ms = arguments.number("--idleTime", 0, 0, kDayMs)};
  if (!pace_.copies && arguments.has("--includeDataTransfers"))
    refuse("--noDataTransfers cannot go with --includeDataTransfers", "leave one of them out");
  const std::string percentiles = arguments.text("--percentile", "90,95,99");
  percentiles_ = parse_numbers<double>(percentiles, ',');
  if (percentiles_.empty() || !std::ranges::all_of(percentiles_, [](double p) { return p >= 0 && p <= 100; }))
    reject("--percentile", percentiles, "numbers from 0 to 100, as in 90,95,99");
}

std::vector<std::string> Inference::option_lines() const {
  return {fmt::format("Iterations: {}", pace_.least_runs),
          fmt::format("Duration: {:g}s (+ {:g}ms warm up)", endless_ ? -1 : pace_.seconds, warm_up_ms_),
          fmt::format("Idle time: {:g}ms", pace_.idle_ms),
          fmt::format("Inference Streams: {}", streams_),
          fmt::format("Data transfers: {}", pace_.copies ? "Enabled" : "Disabled"),
          "Separate profiling: Enabled"};
}

void Inference::run(const Engine& engine, const Shapes& shapes) const {
  std::vector<Context> contexts;
  while (std::ssize(contexts) < streams_) contexts.emplace_back(engine);
  const Batch inputs = make_inputs(arguments_, engine, contexts[0].random_inputs(shapes));
  for (Context& context : contexts) context.stage_inputs(inputs);
  time(contexts);
  if (arguments_.has("--dumpProfile") || arguments_.has("--exportProfile")) profile(engine, contexts[0]);
  give_outputs(engine, contexts[0], inputs);
}

void Inference::time(std::span<Context> contexts) const {
  log_info("Starting inference");
  const std::vector<TimedRun> warm_up =
      time_runs(contexts, {warm_up_ms_ / 1000, 0, pace_.copies, pace_.idle_ms});
  log_info(fmt::format("Warmup completed {} queries over {:g} ms", warm_up.size(), warm_up_ms_));
  do {
    const std::vector<TimedRun> runs = time_runs(contexts, pace_);
    log_info(fmt::format("Timing trace has {} queries over {:g} s\n", runs.size(), seconds_spanned(runs)));
    log_trace(runs, averaged_runs_);
    log_summary(runs, percentiles_);
    if (arguments_.has("--exportTimes"))
      write_file(arguments_.text("--exportTimes"), times_json(runs), "times");
  } while (endless_);
}

void Inference::profile(const Engine& engine, Context& context) const {
  LayerProfile profile;
  const Description plan = inspector_plan(engine);
  for (const LayerInfo& layer : plan.layers) profile.names.push_back(layer.name);
  while (profile.runs.size() < pace_.least_runs) profile.runs.push_back(context.profile());
  if (arguments_.has("--dumpProfile")) log_profile(profile);
  if (arguments_.has("--exportProfile"))
    write_file(arguments_.text("--exportProfile"), profile_json(profile), "profile");
}

void Inference::give_outputs(const Engine& engine, Context& context, const Batch& inputs) const {
  const bool logs = arguments_.has("--dumpOutput"), exports = arguments_.has("--exportOutput"),
             raw = arguments_.has("--dumpRawBindingsToFile");
  if (!logs && !exports && !raw) return;
  const Batch outputs = context.run(inputs);
  if (logs) log_outputs(engine.outputs(), outputs);
  if (exports)
    write_file(arguments_.text("--exportOutput"), outputs_json(engine.outputs(), outputs), "outputs");
  if (!raw) return;
  write_raw_files(inputs, "input");
  write_raw_files(outputs, "output");
}

std::vector<std::string> input_files(const Arguments& arguments) {
  const NamedList list = input_list(arguments);
  std::vector<std::string> files;
  for (const NamedList::Item& item : list.items()) files.push_back(item.value);
  return files;
}

}  // namespace octavo::cli::trtexec
