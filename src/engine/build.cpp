// The pipeline, from an ONNX model to a tuned engine.
#include "octavo/build.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/kernel_cache.h"
#include "base/heap.h"
#include "base/text.h"
#include "engine/build_warnings.h"
#include "engine/calibration_data.h"
#include "engine/constraints.h"
#include "engine/search.h"
#include "engine/state.h"
#include "engine/timing_file.h"
#include "ops/control_flow.h"
#include "plan/bodies.h"
#include "plan/node_kinds.h"
#include "plan/padding.h"
#include "quantize/originals.h"
#include "quantize/prune.h"
#include "quantize/quantize.h"
#include "rewrite/rewrite.h"
#include "rewrite/widen.h"
#include "runtime/devices.h"
#include "runtime/tuning.h"

namespace octavo {
namespace {

// Whatever can be refused before the model is read.
void check_options(const BuildOptions& options) {
  check_calibrator(options.calibrator);
  check_search(options);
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
  const bool has_ranges = brings_ranges(options) || has_quantized_nodes(graph) || options.invent_ranges;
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

// The steps of one build, and what they hand on.
class Builder {
 public:
  explicit Builder(const BuildOptions& options) : options_(options), observer_(options.observer) {
    check_options(options);
    target_.device = open_backend(options.device, options.threads, observer_);
    target_.cpu =
        target_.device->traits().host_memory ? target_.device : open_backend("cpu", options.threads);
  }

  std::shared_ptr<Engine::State> build(const ModelReader& read) {
    const std::filesystem::path& cache_file = options_.timing_cache;
    TimingCache timings = cache_file.empty() ? TimingCache{} : read_timing_file(cache_file, observer_);
    make_lasting_part(read);
    // Planned from the stored form, as load() will, so that the engine is the same before and after saving.
    Plan plan = make_plan(stored_graph(file_), *target_.device, target_.options, observer_);
    // If it could not, that has been said, and loading need not try again.
    file_.manifest.options.skip_padding = target_.options.skip_padding = skips_padding(plan);
    if (is_int8()) warn_if_all_float(plan, observer_);
    warn_of_unmet_wishes(plan, wishes_, observer_);
    choose_tactics(plan, timings);
    file_.tactics = tactics_of(plan, *target_.device);
    file_.tactics[kTunedOnKey] = target_.device->traits().fingerprint;
    file_.binaries = target_.device->compile(all_choices(plan));
    if (is_int8()) weigh_against_float(plan);
    cuda::warn_of_kernel_cache(observer_);
    return std::make_shared<Engine::State>(std::move(file_), target_.device, std::move(plan));
  }

 private:
  bool is_int8() const { return file_.manifest.precision == Precision::kInt8; }
  bool runnable() const { return target_.device->traits().runnable; }

  // The device-neutral half.
  void make_lasting_part(const ModelReader& read) {
    Model model = read_with_profile(read, options_.shapes);
    Graph& graph = model.graph;
    Manifest& manifest = file_.manifest;
    manifest.built_for = target_.device->traits().name;
    manifest.weight_hashes = hash_weights(graph);
    check_format_names(graph, options_);
    wishes_ = apply_constraints(model, options_);
    manifest.user_nodes = std::move(model.node_names);
    if (options_.precision.value_or(Precision::kInt8) == Precision::kInt8 &&
        (brings_ranges(options_) || options_.invent_ranges))
      widen_halves(graph);
    const bool came_quantized = has_quantized_nodes(graph);
    const Graph as_read = options_.ranges.empty() && !came_quantized ? Graph{} : graph;
    Assumptions assumed = assumptions_in(graph);
    simplify(graph, observer_);
    manifest.precision = choose_precision(graph, options_);
    if (is_int8() && options_.soft_precision) release_coded_outputs(graph, options_);
    invents_ranges_ = is_int8() && options_.invent_ranges && !brings_ranges(options_) && !came_quantized;
    if (options_.force_sparsity) edit_graphs(graph, [](Graph& part) { prune_for_timing(part); });
    mark_if_timing_only();

    if (options_.calibration)
      sample_ =
          data_.emplace(*options_.calibration, graph, options_.shapes, observer_, wants_search(options_))
              .first();
    manifest.options =
        target_.options = {.float_type = is_int8() ? options_.float_type : manifest.precision,
                           .shapes = completed_profile(options_.shapes, graph, sample_, observer_),
                           .io_formats = options_.io_formats,
                           .workspace_limit = options_.workspace_bytes,
                           .sparsity = options_.sparsity || options_.force_sparsity,
                           .skip_padding = options_.skip_padding};
    if (is_int8()) given_ = came_quantized ? as_read : graph;
    if (is_int8() && (brings_ranges(options_) || invents_ranges_)) {
      quantize(graph, as_read);
    } else if (has_quantized_nodes(graph)) {
      remove_quantization(graph, /*everything=*/!is_int8(), observer_);
      simplify(graph, observer_);
    }
    if (options_.symmetric) warn_of_asymmetry(graph, observer_);
    store_graph(graph, file_);
    if (!assumed.empty()) manifest.assumptions = lost_from(stored_graph(file_), std::move(assumed));
  }

  void mark_if_timing_only() {
    std::vector<std::string> reasons;
    if (invents_ranges_) reasons.emplace_back("its INT8 ranges were invented");
    if (options_.force_sparsity) reasons.emplace_back("its weights were pruned by force");
    file_.manifest.timing_only = join(reasons, ", and ");
    warn_if_timing_only(file_.manifest.timing_only, observer_);
  }

  // Leaves Q/DQ nodes exactly where the engine will round.
  void quantize(Graph& graph, const Graph& as_read) {
    QuantizeOptions how;
    how.data = data_ ? &*data_ : nullptr;
    if (data_) how.fit_to_data = [&](const Graph& probe) { return data_->fitted(probe); };
    how.threads = options_.threads;
    how.calibrator = options_.calibrator;
    how.ranges = options_.ranges;
    how.as_read = options_.ranges.empty() ? nullptr : &as_read;
    how.symmetric = options_.symmetric;
    how.invent_ranges = invents_ranges_;
    for (const auto& [name, format] : options_.io_formats)
      if (format.dtype) how.io_types[name] = *format.dtype;
    how.histograms = &file_.manifest.histograms;
    Graph unrounded;
    if (wants_search(options_)) how.unrounded = &unrounded;
    file_.manifest.rescalings =
        quantize_graph(graph, how, runnable() ? target_.device : target_.cpu, observer_);
    if (data_) data_->finish();
    if (!data_ || !wants_search(options_)) return simplify(graph, observer_);

    const Graph model = float_model(given_);
    Originals originals = find_originals(unrounded, graph);
    // Simplified, the model has folded BatchNormalization into its weights. As read, it may yet transpose
    // them.
    Graph unfolded = given_;
    remove_quantization(unfolded, /*everything=*/true);
    for (const Graph* source : {&std::as_const(unfolded), &model})
      originals.merge(find_trained_weights(*source, graph));
    const Sensitivity layers(graph, std::move(originals));
    Searched searched = search_precisions(layers, model, *data_, target_, options_);
    graph = std::move(searched.graph);
    file_.manifest.search = std::move(searched.report);
  }

  void choose_tactics(Plan& plan, TimingCache& timings) const {
    if (runnable()) {
      const auto keep_timings = [&] {
        if (!options_.timing_cache.empty()) extend_timing_file(options_.timing_cache, timings, observer_);
      };
      try {
        tune_plan(plan, target_.device, timings, sample_, target_.options, observer_);
      } catch (const Error&) {
        if (!timings.empty()) keep_timings();  // The device's memory may run out late.
        throw;
      }
      return keep_timings();
    }
    const std::string& device = target_.device->traits().name;
    if (options_.workspace_bytes)
      warn(observer_,
           fmt::format("--workspace is kept to only while kernels are timed, and this machine has no {}",
                       device));
    if (const int untimed = apply_cache(plan, *target_.device, timings); untimed > 0)
      warn(observer_,
           fmt::format("this machine has no {}, so the kernels of {} layers were chosen without timing",
                       device, untimed));
  }

  // What INT8 has cost in accuracy, and whether it has gained any speed.
  void weigh_against_float(const Plan& plan) {
    if (!data_ && !runnable()) return;
    release_free_memory();
    const Graph model = float_model(std::move(given_));
    const std::shared_ptr<const Executable> engine =
        runnable() ? make_executable(target_.device, std::make_shared<Plan>(plan)) : nullptr;
    if (data_) {
      const Accuracy& accuracy = file_.manifest.accuracy.emplace(
          measure_accuracy(stored_graph(file_), engine, model, *data_, target_));
      if (!wants_search(options_)) warn_if_inaccurate(accuracy, observer_);
      release_free_memory();
    }
    if (engine && std::ranges::count(plan.layers, Precision::kInt8, &Layer::precision) > 0)
      warn_if_slower_than_float(engine, model, sample_, target_, observer_);
  }

  const BuildOptions& options_;
  const Observer& observer_;
  Target target_;
  std::optional<CalibrationData> data_;
  Batch sample_;  // The first of the data, if there is any.
  Graph given_;   // Of an INT8 build: the model, as float_model() takes it.
  Wishes wishes_;
  bool invents_ranges_ = false;
  EngineFile file_;
};

}  // namespace

Engine build(const std::filesystem::path& model, const BuildOptions& options) {
  Paths sources;
  const auto state =
      Builder(options).build([&](const ReadOptions& how) { return read_model_file(model, how, sources); });
  state->sources = std::move(sources);
  return Engine(state);
}

Engine build_from_bytes(std::string_view model, const BuildOptions& options) {
  return Engine(
      Builder(options).build([&](const ReadOptions& how) { return read_onnx({model}, "<bytes>", how); }));
}

}  // namespace octavo
