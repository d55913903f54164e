#include "cli/trtexec/trtexec.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "base/check.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/trtexec/inference.h"
#include "cli/trtexec/log.h"
#include "cli/trtexec/shapes.h"
#include "cli/trtexec/translate.h"
#include "report/inspector.h"
#include "report/model_files.h"
#include "report/plan_text.h"

namespace octavo::cli {
namespace trtexec {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kMebibyte = 1 << 20;

double seconds_after(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void check_files(const Arguments& arguments) {
  if (!arguments.has("--onnx") && !arguments.has("--loadEngine"))
    refuse("a model is needed", "pass --onnx=FILE or --loadEngine=FILE");
  if (arguments.has("--saveEngine") && arguments.has("--loadEngine"))
    refuse("--saveEngine cannot go with --loadEngine", "leave one of them out");
  std::vector<std::string> used = input_files(arguments);
  for (const std::string& file : model_files(arguments.text("--onnx"))) used.push_back(file);
  for (const char* flag : {"--loadEngine", "--calib", "--timingCacheFile"})
    used.push_back(arguments.text(flag));
  for (const char* flag :
       {"--saveEngine", "--exportLayerInfo", "--exportProfile", "--exportTimes", "--exportOutput"}) {
    check_destination(arguments.text(flag), fmt::format("file of {}", flag), used);
    used.push_back(arguments.text(flag));
  }
}

void warn_of_idle_flags(const Arguments& arguments) {
  static const std::vector<std::string> kNeedRuns{
      "--loadInputs",    "--dumpOutput",  "--exportOutput",         "--dumpProfile",
      "--exportProfile", "--exportTimes", "--dumpRawBindingsToFile"};
  for (const Argument& argument : arguments.all()) {
    if (arguments.has("--loadEngine") && (argument.builds || argument.name == "--onnx"))
      log_warning(argument.name + " has no effect: a loaded engine stays as it was built");
    if (arguments.has("--skipInference") && std::ranges::count(kNeedRuns, argument.name) > 0)
      log_warning(argument.name + " has no effect with --skipInference");
  }
}

// An engine always has its details, so the flag only chooses what is shown.
bool wants_details(const Arguments& arguments) {
  const std::string verbosity = arguments.choice(
      "--profilingVerbosity", {"layer_names_only", "detailed", "none", "default", "verbose"});
  return arguments.has("--profilingVerbosity") ? verbosity == "detailed" || verbosity == "verbose"
                                               : arguments.has("--loadEngine");
}

void log_build_options(const Arguments& arguments, const BuildOptions& options) {
  log_block("Model Options", {"Format: ONNX", "Model: " + arguments.text("--onnx")});
  const std::optional<size_t> workspace = options.workspace_bytes;
  std::vector<std::string> lines{
      "Memory Pools: workspace: " +
          (workspace ? fmt::format("{:g} MiB", static_cast<double>(*workspace) / kMebibyte) : "default"),
      fmt::format("Precision: FP32{}{}", options.float_type == Precision::kFp16 ? "+FP16" : "",
                  options.precision == Precision::kInt8 ? "+INT8" : ""),
      "LayerPrecisions: " + arguments.list("--layerPrecisions"),
      "Calibration: " + (options.invent_ranges ? "Invented" : options.ranges.string()),
      fmt::format("Sparsity: {}", options.force_sparsity ? "Forced"
                                  : options.sparsity     ? "Enabled"
                                                         : "Disabled"),
      "Save engine: " + arguments.text("--saveEngine"),
      "timingCacheFile: " + options.timing_cache.string()};
  for (const auto& [name, range] : options.shapes)
    lines.push_back(fmt::format("Input build shape: {}={}+{}+{}", name, shape_text(range.min),
                                shape_text(range.opt), shape_text(range.max)));
  log_block("Build Options", lines);
}

void log_sparsity(const Description& engine, const Observer& observer) {
  std::vector<std::string> eligible, chosen;
  const std::function<void(const LayerInfo&)> add = [&](const LayerInfo& layer) {
    if (layer.sparsity && layer.sparsity->eligible) eligible.push_back(layer.name);
    if (layer.sparsity && layer.sparsity->chosen) chosen.push_back(layer.name);
    std::ranges::for_each(layer.links, add);
    for (const std::vector<LayerInfo>& body : layer.bodies) std::ranges::for_each(body, add);
  };
  std::ranges::for_each(engine.layers, add);
  detail(observer, fmt::format("(Sparsity) Found {} layer(s) eligible to use sparse tactics: {}",
                               eligible.size(), join(eligible, ", ")));
  detail(observer, fmt::format("(Sparsity) Chose {} layer(s) using sparse tactics: {}", chosen.size(),
                               join(chosen, ", ")));
}

Engine build_engine(const Arguments& arguments) {
  const BuildOptions options = build_options(arguments);
  log_build_options(arguments, options);
  const Clock::time_point start = Clock::now();
  Engine engine = build(arguments.text("--onnx"), options);
  log_info(fmt::format("Engine built in {:g} sec.", seconds_after(start)));
  const Description description = engine.describe();
  log_info(fmt::format("Created engine with size: {:g} MiB",
                       static_cast<double>(description.file_bytes) / kMebibyte));
  if (options.sparsity) log_sparsity(description, options.observer);
  if (arguments.has("--saveEngine")) engine.save(arguments.text("--saveEngine"));
  return engine;
}

Engine load_engine(const Arguments& arguments) {
  log_block("Build Options", {"Load engine: " + arguments.text("--loadEngine")});
  const Clock::time_point start = Clock::now();
  Engine engine = load(arguments.text("--loadEngine"), load_options(arguments));
  log_info(fmt::format("Engine deserialized in {:g} sec.", seconds_after(start)));
  log_info(fmt::format("Loaded engine size: {:g} MiB",
                       static_cast<double>(engine.describe().file_bytes) / kMebibyte));
  return engine;
}

void log_engine(const Arguments& arguments, const Description& engine) {
  log_info(summary_text(engine));
  std::vector<std::string> lines{"Selected Device: " + engine.device};
  if (const size_t mark = engine.device.find("sm_"); mark != std::string::npos) {
    const int architecture = std::stoi(engine.device.substr(mark + 3));
    lines.push_back(fmt::format("Compute Capability: {}.{}", architecture / 10, architecture % 10));
  }
  log_block("Device Information", lines);
  for (const TensorInfo& input : engine.inputs) {
    if (!arguments.has("--dumpOptimizationProfile") || !input.range || input.range->max.empty()) continue;
    log_info(fmt::format("Model input {} (profile 0): min={}, opt={}, max={}", printable(input.name),
                         shape_text(input.range->min), shape_text(input.range->opt),
                         shape_text(input.range->max)));
  }
}

void give_layer_info(const Arguments& arguments, const Engine& engine, const Shapes& shapes, bool detailed) {
  const Description description = inspector_plan(engine, shapes);
  if (arguments.has("--dumpLayerInfo"))
    log_info("Layer Information:\n" + inspector_text(description, {.json = false, .detailed = detailed}));
  if (arguments.has("--exportLayerInfo"))
    write_file(arguments.text("--exportLayerInfo"), inspector_text(description, {.detailed = detailed}),
               "layer information");
}

void run(const Arguments& arguments) {
  const Inference inference(arguments);
  const bool detailed = wants_details(arguments);
  check_files(arguments);
  warn_of_idle_flags(arguments);
  log_info(fmt::format("This is Octavo {}, with the flags and the log of TensorRT's trtexec", version()));
  log_block("Inference Options", inference.option_lines());
  const Engine engine = arguments.has("--loadEngine") ? load_engine(arguments) : build_engine(arguments);
  log_engine(arguments, engine.describe());
  const Shapes shapes = shapes_to_run(arguments, engine);
  give_layer_info(arguments, engine, shapes, detailed);
  if (arguments.has("--skipInference"))
    return log_info("Skipped inference phase since --skipInference is added.");
  inference.run(engine, shapes);
}

}  // namespace
}  // namespace trtexec

int trtexec_command(std::span<char* const> command, std::span<char* const> flags) {
  // Scripts read a release from this line, so it names the one whose log is followed.
  const std::string title = "TensorRT.trtexec [TensorRT v101600] [b0] # " +
                            printable(join({command.begin(), command.end()}, " ")) + "\n";
  const auto work = [&] {
    print_result("&&&& RUNNING " + title);
    const trtexec::Arguments arguments(flags);
    if (flags.empty() || arguments.has("--help")) {
      print_result(trtexec::help_text());
    } else {
      trtexec::run(arguments);
    }
    print_result("&&&& PASSED " + title);
  };
  return exit_status_of(work, [&](std::string_view error) {
    trtexec::log_error(error);
    (void)std::fputs(("&&&& FAILED " + title).c_str(), stdout);  // Standard output may be what failed.
  });
}

}  // namespace octavo::cli
