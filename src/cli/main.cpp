// The command line's grammar, and its exit status: 0 done, 2 the user's input is at fault, 1 anything else.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <filesystem>

#include "base/check.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/trtexec/trtexec.h"

namespace octavo::cli {
namespace {

CLI::Option* add_text(CLI::App& command, const char* flag, const char* form, std::string& value,
                      const char* help) {
  // An unset shell variable must not pass for a flag that was left out.
  const auto present = [](const std::string& text) {
    return std::string(text.empty() ? "the value is empty" : "");
  };
  return command.add_option(flag, value, help)->type_name(form)->check(present);
}

void add_list(CLI::App& command, const char* flag, const char* form, std::vector<std::string>& values,
              const char* help) {
  command.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

void add_picture_flags(CLI::App& command, PictureFlags& flags) {
  constexpr const char* kGroup = "Pictures";
  add_text(command, "--preprocess", "imagenet|unit|raw", flags.preprocess,
           "ImageNet's mean and deviation, 0 to 1, or 0 to 255")
      ->group(kGroup);
  add_text(command, "--mean", "M[,M,M]", flags.mean, "Subtracted from each channel")->group(kGroup);
  add_text(command, "--std", "S[,S,S]", flags.deviation, "Then divides each channel")->group(kGroup);
  command.add_flag("--bgr", flags.bgr, "The model takes blue first")->group(kGroup);
}

void declare_build(CLI::App& command, Flags& flags) {
  add_text(command, "model", "FILE", flags.model, "The ONNX model")->required();
  add_text(command, "-o,--output", "FILE", flags.output, "The engine to write")->required();
  add_text(command, "--precision", "fp32|fp16|int8", flags.precision,
           "The lowest precision to use: int8 with --calib, --ranges or a quantized model, else fp32");
  add_text(command, "--float", "fp16|fp32", flags.float_type,
           "The type of what is not INT8; fp16 by default");
  add_text(command, "--calib", "DATA", flags.data,
           "Calibration samples: .npz, .npy, or a folder of those or of pictures");
  add_text(command, "--calibrator", "NAME", flags.calibrator,
           "auto (the default), minmax, entropy, percentile:P or mse");
  add_text(command, "--ranges", "FILE", flags.ranges,
           "Ranges as JSON or a calibration cache; they win over --calib");
  command.add_flag("--symmetric", flags.symmetric, "Signed INT8 with zero point 0 everywhere");
  add_list(command, "--shape", "NAME:DIMS|NAME:MIN,OPT,MAX", flags.shapes,
           "An input's shapes, written 1x3x224x224");
  add_list(command, "--layer-precision", "GLOB:fp32|fp16|int8", flags.layer_precision,
           "These nodes must have this precision; the last match wins");
  add_list(command, "--output-precision", "GLOB:fp32|fp16", flags.output_precision,
           "These nodes' results are not rounded to INT8");
  add_list(command, "--no-fuse", "GLOB", flags.no_fuse, "These nodes get layers of their own");
  add_text(command, "--min-sqnr", "DB", flags.min_sqnr,
           "Move the cheapest layers to float that bring every output to this signal-to-noise ratio");
  add_list(command, "--io-format", "NAME:TYPE[:LAYOUT]", flags.io_formats,
           "Take or give this tensor as int8, uint8, fp16 or the same type, and as nchw or nhwc");
  command.add_flag("--sparsity", flags.sparsity, "Offer 2:4 kernels for weights that have that pattern");
  command.add_flag("--skip-padding", flags.skip_padding,
                   "Leave out masked tokens at the ends of sequences, whose outputs become 0");
  add_text(command, "--timing-cache", "FILE", flags.timing_cache,
           "Reuse and extend the tactics measured in this file");
  add_text(command, "--workspace", "SIZE", flags.workspace,
           "The most scratch memory for a kernel, such as 64M");
  add_picture_flags(command, flags.pictures);
}

void declare_run(CLI::App& command, Flags& flags) {
  add_text(command, "--inputs", "DATA", flags.data, ".npz, .npy, or a folder of those or of pictures")
      ->required();
  add_text(command, "--outputs", "FILE", flags.output, "The .npz file to write")->required();
  add_picture_flags(command, flags.pictures);
}

void declare_bench(CLI::App& command, Flags& flags) {
  constexpr int kMostContexts = 64;
  add_text(command, "--inputs", "DATA", flags.data, "Time on these values, and not on random ones");
  add_list(command, "--shape", "NAME:DIMS", flags.shapes, "Time at this shape, written 8x3x224x224");
  command.add_option("--seconds", flags.seconds, "How long to measure; 2 by default")->type_name("S");
  command.add_flag("--profile", flags.profile, "Also time each layer, and compare it with the roofline");
  command.add_flag("--copies", flags.copies, "Include the copies of inputs and outputs from and to the host");
  command.add_option("--contexts", flags.contexts, "Run this many inferences at once")
      ->type_name("N")
      ->check(CLI::Range(1, kMostContexts).description(""));
  command.add_flag("--json", flags.json, "Print JSON");
  add_picture_flags(command, flags.pictures);
}

void declare_inspect(CLI::App& command, Flags& flags) {
  command.add_flag("--json", flags.json, "Print JSON");
  add_text(command, "--html", "FILE", flags.html, "Also time the engine, and write a report as one page");
  add_text(command, "--dot", "[FILE]", flags.dot, "Write the graph for Graphviz, or print it")
      ->expected(0, 1)
      ->default_str("-");
}

void declare_compare(CLI::App& command, Flags& flags) {
  add_text(command, "--data", "DATA", flags.data, ".npz, .npy, or a folder of those or of pictures")
      ->required();
  add_text(command, "--labels", "FILE", flags.labels,
           "A class number for each sample, as .npy or text: gives top-1");
  add_text(command, "--reference", "FILE", flags.reference,
           "Also compare with these outputs of another runtime");
  command.add_option("--target", flags.target, "The ratio that the advice aims at; 20 by default")
      ->type_name("DB");
  command
      .add_option("--layer-samples", flags.layer_samples,
                  "Measure layers on this many samples; by default, as time allows")
      ->type_name("N");
  command.add_flag("--json", flags.json, "Print JSON");
  add_text(command, "--html", "FILE", flags.html, "Also time the engine, and write a report as one page");
  add_picture_flags(command, flags.pictures);
}

void declare_diff(CLI::App& command, Flags& flags) {
  add_text(command, "other", "FILE", flags.second_engine, "The engine to compare with it")->required();
  add_text(command, "--data", "DATA", flags.data,
           "Also compare the outputs and each layer's on these samples");
  command
      .add_option("--seconds", flags.seconds, "How long to time the two; 2 by default, and 0 for not at all")
      ->type_name("S");
  command.add_flag("--json", flags.json, "Print JSON");
  add_text(command, "--html", "FILE", flags.html, "Also write the differences as one page");
  add_picture_flags(command, flags.pictures);
}

void declare_export(CLI::App& command, Flags& flags) {
  add_text(command, "-o,--output", "FILE", flags.output, "Write the Q/DQ model as ONNX");
  add_text(command, "--ranges", "FILE", flags.ranges, "Write the ranges as JSON, or (.cache) for TensorRT");
}

struct Command {
  const char *name, *help;
  void (*declare)(CLI::App&, Flags&);
  void (*run)(const Flags&);
};

constexpr std::array kCommands{
    Command{"build", "Build an engine from an ONNX model", declare_build, build_command},
    Command{"run", "Run an engine on data", declare_run, run_command},
    Command{"bench", "Time an engine", declare_bench, bench_command},
    Command{"inspect", "Show an engine's layers, precisions and reasons", declare_inspect, inspect_command},
    Command{"compare", "Show an engine's error against FP32, and the layers that cause it", declare_compare,
            compare_command},
    Command{"diff", "Show what differs between two engines", declare_diff, diff_command},
    Command{"export", "Write an engine's Q/DQ model or ranges", declare_export, export_command}};

void add_command(CLI::App& program, const Command& kind, Flags& flags) {
  constexpr int kMostThreads = 1024;
  CLI::App& command = *program.add_subcommand(kind.name, kind.help);
  if (kind.run == compare_command)
    add_text(command, "model", "FILE", flags.model, "The ONNX model")->required();
  if (kind.run != build_command) add_text(command, "engine", "FILE", flags.engine, "The engine")->required();
  kind.declare(command, flags);
  add_text(command, "--device", "DEVICE", flags.device,
           "auto (the default), cpu, cuda, cuda:N or cuda:sm_XY");
  command.add_option("--threads", flags.threads, "CPU threads; all by default")
      ->type_name("N")
      ->check(CLI::Range(0, kMostThreads).description(""));
  command.add_flag("-v,--verbose", flags.verbose, "Log each rewrite and fusion, made or declined");
}

void run(int argc, char** argv) {
  Flags flags;
  CLI::App program("Octavo builds and runs INT8 engines for ONNX models, on NVIDIA GPUs and CPUs.", "octavo");
  program.set_version_flag("--version", "octavo " + std::string(version()));
  program.get_formatter()->column_width(44);
  program.require_subcommand(0, 1);
  for (const Command& command : kCommands) add_command(program, command, flags);
  program.add_subcommand("trtexec", "Build and time an engine with the flags of TensorRT's trtexec");
  try {
    program.parse(argc, argv);
  } catch (const CLI::CallForVersion& request) {
    print_result(std::string(request.what()) + "\n");
    return;
  } catch (const CLI::Success&) {
    print_result(program.help());
    return;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = program.get_subcommands();
    refuse(printable(error.what()),
           "octavo " + (chosen.empty() ? "" : chosen[0]->get_name() + " ") + "--help");
  }
  const auto* chosen = std::ranges::find_if(
      kCommands, [&](const Command& command) { return program.got_subcommand(command.name); });
  if (chosen == kCommands.end())
    refuse("a command is needed: build, run, bench, inspect, compare, diff, export or trtexec",
           "octavo --help");
  chosen->run(flags);
}

}  // namespace
}  // namespace octavo::cli

int main(int argc, char** argv) {
  using namespace octavo::cli;
  // A closed pipe or a file size limit is then an error like any other.
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);
  const std::span<char* const> words(argv, argc);
  const auto report = [](std::string_view error) { print_message("error: ", error); };
  // trtexec has a grammar and a log of its own, and a link to this program may have its name.
  for (size_t i = 0; i < 2 && i < words.size(); ++i)
    if (std::filesystem::path(words[i]).filename() == "trtexec")
      return trtexec_command(words, words.subspan(i + 1));
  return exit_status_of([&] { run(argc, argv); }, report);
}
