// The pipeline, from an ONNX model to a tuned engine.
#include "octavo/build.h"

#include "base/text.h"
#include "engine/build_warnings.h"
#include "engine/calibration_data.h"
#include "engine/constraints.h"
#include "engine/state.h"
#include "engine/timing_file.h"
#include "plan/node_kinds.h"
#include "quantize/quantize.h"
#include "rewrite/rewrite.h"
#include "runtime/devices.h"
#include "runtime/tuning.h"

namespace octavo {
namespace {

// Whatever can be refused before the model is read.
void check_options(const BuildOptions& options) {
  check_calibrator(options.calibrator);
  if (options.float_type == Precision::kInt8) refuse("--float asks for int8", "use fp16 or fp32");
  for (const auto& [name, format] : options.io_formats)
    if (format.dtype && !is_8bit(*format.dtype) && *format.dtype != DType::kFloat16)
      refuse(fmt::format("--io-format for {} asks for {}", quote(name), name_of(*format.dtype)),
             "use int8, uint8 or fp16");
}

// Before calibration, not after it.
void check_format_names(const Graph& graph, const BuildOptions& options) {
  std::vector<std::string> names;
  for (const auto* ports : {&graph.inputs(), &graph.outputs()})
    for (const ValueId id : *ports) names.push_back(quote(graph.value(id).name));
  for (const auto& [name, format] : options.io_formats)
    if (std::ranges::count(names, quote(name)) == 0)
      refuse(fmt::format("--io-format names {}, which is no input or output", quote(name)),
             "name one of " + join(names, ", "));
}

bool brings_ranges(const BuildOptions& options) { return options.calibration || !options.ranges.empty(); }

Precision choose_precision(const Graph& graph, const BuildOptions& options) {
  const bool has_ranges = brings_ranges(options) || has_quantized_nodes(graph);
  const Precision precision = options.precision.value_or(has_ranges ? Precision::kInt8 : Precision::kFp32);
  if (precision == Precision::kInt8 && !has_ranges)
    refuse("INT8 needs the tensors' ranges, and the model has no quantized nodes",
           "pass --calib with typical inputs, or --ranges");
  if (precision != Precision::kInt8 && brings_ranges(options))
    warn(options.observer, fmt::format("--precision {} quantizes nothing, whatever --calib or --ranges say",
                                       name_of(precision)));
  if (!options.calibration && options.calibrator != "auto")
    warn(options.observer, "--calibrator does nothing without --calib");
  if (!brings_ranges(options) && options.symmetric)
    warn(options.observer, "--symmetric does nothing without --calib or --ranges");
  return precision;
}

// Leaves Q/DQ nodes exactly where the engine will round.
Rescalings place_roundings(Graph& graph, Precision precision, const QuantizeOptions& quantize,
                           const BuildOptions& options, const std::shared_ptr<Backend>& backend) {
  Rescalings rescalings;
  if (precision == Precision::kInt8 && brings_ranges(options)) {
    rescalings = quantize_graph(graph, quantize,
                                backend->traits().runnable ? backend : open_backend("cpu", options.threads),
                                options.observer);
  } else if (has_quantized_nodes(graph)) {
    remove_quantization(graph, /*everything=*/precision != Precision::kInt8, options.observer);
  } else {
    return {};
  }
  simplify(graph, options.observer);
  return rescalings;
}

// The device-neutral half. `sample` gets the first calibration sample, if there is one.
EngineFile make_lasting_part(const ModelReader& read, const BuildOptions& options,
                             const std::shared_ptr<Backend>& backend, Batch& sample) {
  Model model = read_with_profile(read, options.shapes);
  check_format_names(model.graph, options);
  apply_constraints(model, options);
  Graph& graph = model.graph;
  const Graph as_read = options.ranges.empty() ? Graph{} : graph;
  simplify(graph, options.observer);
  const Precision precision = choose_precision(graph, options);

  std::optional<CalibrationData> data;
  if (options.calibration)
    sample = data.emplace(*options.calibration, graph, options.shapes, options.observer).first();
  QuantizeOptions quantize;
  quantize.data = data ? &*data : nullptr;
  if (data) quantize.fit_to_data = [&](const Graph& probe) { return data->fitted(probe); };
  quantize.threads = options.threads;
  quantize.calibrator = options.calibrator;
  quantize.ranges = options.ranges;
  quantize.as_read = options.ranges.empty() ? nullptr : &as_read;
  quantize.symmetric = options.symmetric;
  for (const auto& [name, format] : options.io_formats)
    if (format.dtype) quantize.io_types[name] = *format.dtype;
  Rescalings rescalings = place_roundings(graph, precision, quantize, options, backend);
  if (options.symmetric) warn_of_asymmetry(graph, options.observer);

  EngineFile file;
  file.manifest = {.built_for = backend->traits().name,
                   .precision = precision,
                   .options = {.float_type = precision == Precision::kInt8 ? options.float_type : precision,
                               .shapes = completed_profile(options.shapes, graph, sample, options.observer),
                               .io_formats = options.io_formats,
                               .workspace_limit = options.workspace_bytes},
                   .user_nodes = std::move(model.node_names),
                   .rescalings = std::move(rescalings)};
  store_graph(graph, file);
  return file;
}

std::shared_ptr<Engine::State> build_model(const ModelReader& read, const BuildOptions& options) {
  const Observer& observer = options.observer;
  check_options(options);
  std::shared_ptr<Backend> backend = open_backend(options.device, options.threads, observer);
  const bool keeps_timings = !options.timing_cache.empty();
  TimingCache timings = keeps_timings ? read_timing_file(options.timing_cache, observer) : TimingCache{};

  Batch sample;
  EngineFile file = make_lasting_part(read, options, backend, sample);
  // Planned from the stored form, as load() will, so that the engine is the same before and after saving.
  Plan plan = make_plan(stored_graph(file), *backend, file.manifest.options, observer);
  if (file.manifest.precision == Precision::kInt8) warn_if_all_float(plan, observer);
  if (options.workspace_bytes && !backend->traits().runnable)
    warn(observer,
         fmt::format("--workspace is kept to only while kernels are timed, and this machine has no {}",
                     backend->traits().name));
  if (backend->traits().runnable) {
    tune_plan(plan, backend, timings, sample, file.manifest.options, observer);
    if (keeps_timings) extend_timing_file(options.timing_cache, timings, observer);
  } else if (const int untimed = apply_cache(plan, *backend, timings); untimed > 0) {
    warn(observer,
         fmt::format("this machine has no {}, so the kernels of {} layers were chosen without timing",
                     backend->traits().name, untimed));
  }
  file.tactics = tactics_of(plan, *backend);
  file.binaries = backend->compile(choices_of(plan));
  return std::make_shared<Engine::State>(std::move(file), std::move(backend), std::move(plan));
}

}  // namespace

Engine build(const std::filesystem::path& model, const BuildOptions& options) {
  Paths sources;
  const auto state =
      build_model([&](const ReadOptions& how) { return read_model_file(model, how, sources); }, options);
  state->sources = std::move(sources);
  return Engine(state);
}

Engine build_from_bytes(std::string_view model, const BuildOptions& options) {
  return Engine(
      build_model([&](const ReadOptions& how) { return read_onnx({model}, "<bytes>", how); }, options));
}

}  // namespace octavo
