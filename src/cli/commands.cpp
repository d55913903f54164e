#include "cli/commands.h"

#include <chrono>
#include <utility>

#include "base/check.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/console.h"
#include "report/comparison_text.h"
#include "report/dot.h"
#include "report/json.h"
#include "report/model_files.h"
#include "report/plan_text.h"
#include "report/report.h"
#include "report/timings_text.h"

namespace octavo::cli {
namespace {

LoadOptions load_options(const Flags& flags) {
  return {.device = flags.device, .threads = flags.threads, .observer = console_observer(flags.verbose)};
}

// For commands to which it does not matter whether the engine is tuned.
Engine load_untimed(const Flags& flags) {
  LoadOptions options = load_options(flags);
  const Observer observer = std::exchange(options.observer, {});
  Engine engine = load(flags.engine, options);
  warn_if_timing_only(engine.describe().timing_only, observer);
  return engine;
}

// Neither needs to exist yet.
bool same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  const auto resolved = [](const std::filesystem::path& path) {
    std::error_code error;
    const std::filesystem::path whole =
        std::filesystem::weakly_canonical(std::filesystem::absolute(path), error);
    return error ? path : whole;
  };
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored) || resolved(a) == resolved(b);
}

BuildOptions build_options(const Flags& flags) {
  BuildOptions options{load_options(flags)};
  if (!flags.precision.empty()) options.precision = parse_precision("--precision", flags.precision);
  options.float_type = parse_precision("--float", flags.float_type);
  options.calibrator = flags.calibrator;
  options.ranges = flags.ranges;
  options.symmetric = flags.symmetric;
  options.shapes = parse_shapes(flags.shapes);
  options.io_formats = parse_io_formats(flags.io_formats);
  options.layer_precision = parse_rules("--layer-precision", flags.layer_precision);
  options.output_precision = parse_rules("--output-precision", flags.output_precision);
  options.no_fuse = flags.no_fuse;
  options.sparsity = flags.sparsity;
  options.skip_padding = flags.skip_padding;
  if (!flags.min_sqnr.empty()) options.min_sqnr = parse_decibels("--min-sqnr", flags.min_sqnr);
  options.timing_cache = flags.timing_cache;
  if (!flags.workspace.empty()) options.workspace_bytes = parse_size("--workspace", flags.workspace);
  options.calibration = open_flagged_data(flags);
  return options;
}

void write_report(const Flags& flags, const Engine& engine, const Comparison* comparison = nullptr) {
  if (flags.html.empty()) return;
  const std::string title = std::filesystem::path(flags.engine).filename();
  write_file(flags.html, report_html(engine, {.title = title, .comparison = comparison}), "report");
}

Shapes bench_shapes(const Flags& flags) {
  Shapes shapes;
  for (const auto& [name, range] : parse_shapes(flags.shapes)) {
    if (range.min != range.max || range.min != range.opt)
      refuse(fmt::format("--shape gives {} a range, and bench times one shape", quote(name)),
             "write NAME:8x3x224x224");
    shapes[name] = range.opt;
  }
  return shapes;
}

}  // namespace

void check_destination(const std::string& path, std::string_view what,
                       const std::vector<std::string>& others) {
  // A device such as /dev/null holds nothing that could be lost.
  if (std::error_code ignored; path.empty() || std::filesystem::is_character_file(path, ignored)) return;
  for (const std::string& other : others)
    if (!other.empty() && same_file(path, other))
      refuse(fmt::format("the {} would replace {}, which this command also uses", what, quote(other)),
             "choose another name");
  const FileWriter trial(path, what);
}

std::shared_ptr<DataSource> open_flagged_data(const Flags& flags) {
  const std::optional<Preprocessing> preprocessing = parse_preprocessing(flags.pictures);
  if (flags.data.empty() && preprocessing)
    refuse("there are no pictures to preprocess",
           "name a folder of them, or leave out --preprocess, --mean and --std");
  return flags.data.empty() ? nullptr : open_data(flags.data, preprocessing);
}

void build_command(const Flags& flags) {
  const BuildOptions options = build_options(flags);
  check_destination(flags.output, "engine", {flags.model, flags.data, flags.ranges, flags.timing_cache});
  const Engine engine = build(flags.model, options);
  engine.save(flags.output);
  print_result(summary_text(engine.describe()));
}

void run_command(const Flags& flags) {
  const LoadOptions options = load_options(flags);
  const std::shared_ptr<DataSource> data = open_flagged_data(flags);
  check_destination(flags.output, "outputs", {flags.engine, flags.data});
  const Engine engine = load(flags.engine, options);
  Context context(engine);
  NpzWriter outputs(flags.output);
  // Where the data decides how many rows a piece gives, the joined array alone would not say whose they are.
  std::map<std::string, Extents> rows;
  const auto receive = [&](const Batch& piece) {
    outputs.append(piece);
    for (const TensorInfo& output : engine.outputs())
      if (!output.shape.empty() && output.shape[0].from_data && !piece.contains(output.name + ".rows"))
        rows[output.name + ".rows"].push_back(piece.at(output.name).shape()[0]);
  };
  context.run(*data, receive, options.observer);
  for (auto& [name, counts] : rows)
    if (counts.size() > 1)
      outputs.append({{name, Tensor(DType::kInt64, {std::ssize(counts)}, counts.data())}});
  outputs.commit();
}

void bench_command(const Flags& flags) {
  const bool bounded = flags.seconds >= 0 && flags.seconds <= 86400;
  if (!bounded) refuse(fmt::format("--seconds cannot be {}", flags.seconds), "give a time from 0 to 86400");
  const Shapes shapes = bench_shapes(flags);
  const std::shared_ptr<DataSource> data = open_flagged_data(flags);

  const auto start = std::chrono::steady_clock::now();
  const Engine engine = load(flags.engine, load_options(flags));
  std::vector<Context> contexts;
  contexts.emplace_back(engine);
  const std::chrono::duration<double, std::milli> loading = std::chrono::steady_clock::now() - start;

  const Shapes staged = contexts[0].stage(shapes, data.get());
  while (std::ssize(contexts) < flags.contexts)
    contexts.emplace_back(engine).stage(shapes, open_flagged_data(flags).get());
  Timings timings = measure(engine, contexts, staged, {flags.seconds, flags.copies, flags.profile});
  timings.load_ms = loading.count();
  print_result(flags.json ? timings_json(timings) : timings_text(timings));
}

void inspect_command(const Flags& flags) {
  const bool prints_dot = flags.dot == "-";
  if (prints_dot && flags.json) refuse("--dot and --json would both print", "write --dot FILE");
  const std::string dot_file = prints_dot ? "" : flags.dot;
  check_destination(flags.html, "report", {flags.engine, dot_file});
  check_destination(dot_file, "graph", {flags.engine});
  const Engine engine = load(flags.engine, load_options(flags));
  write_report(flags, engine);
  if (!dot_file.empty()) write_file(dot_file, plan_dot(engine), "graph");
  print_result(prints_dot   ? plan_dot(engine)
               : flags.json ? plan_json(engine.describe())
                            : plan_text(engine.describe()));
}

void compare_command(const Flags& flags) {
  CompareOptions options{.target_db = flags.target,
                         .layer_samples = flags.layer_samples,
                         .observer = console_observer(flags.verbose)};
  const std::shared_ptr<DataSource> data = open_flagged_data(flags);
  if (!flags.labels.empty()) options.labels = read_labels(flags.labels);
  if (!flags.reference.empty()) options.reference = open_data(flags.reference);
  if (!flags.html.empty()) {
    std::vector<std::string> used = model_files(flags.model);
    used.insert(used.end(), {flags.engine, flags.data, flags.labels, flags.reference});
    check_destination(flags.html, "report", used);
  }
  const Engine engine = flags.html.empty() ? load_untimed(flags) : load(flags.engine, load_options(flags));
  const Comparison comparison = compare(flags.model, engine, *data, options);
  write_report(flags, engine, &comparison);
  print_result(flags.json ? comparison_json(comparison) : comparison_text(comparison));
}

void export_command(const Flags& flags) {
  if (flags.output.empty() && flags.ranges.empty())
    refuse("there is nothing to export to", "pass -o MODEL.onnx, --ranges FILE or both");
  check_destination(flags.output, "model", {flags.engine, flags.ranges});
  check_destination(flags.ranges, "ranges", {flags.engine});
  const Engine engine = load_untimed(flags);
  if (!flags.ranges.empty()) engine.export_ranges(flags.ranges, console_observer(flags.verbose));
  if (!flags.output.empty()) engine.export_model(flags.output);
}

}  // namespace octavo::cli
