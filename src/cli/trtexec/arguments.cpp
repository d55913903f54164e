#include "cli/trtexec/arguments.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/check.h"
#include "base/edit_distance.h"
#include "base/text.h"
#include "cli/trtexec/log.h"
#include "cli/values.h"

namespace octavo::cli::trtexec {
namespace {

enum class Fate {
  kBuilds,
  kRuns,
  kHolds,    // Octavo does that anyway.
  kNoted,    // It cannot change a result.
  kRefused,  // It would.
};

struct Group {
  Fate fate;
  // Separated by spaces. A name that ends in = needs a value, and its older spellings follow it after a |.
  std::string_view names;
  std::string_view text;  // The help, the note or the reason.
};

constexpr Group kGroups[] = {
    {Fate::kRuns,
     "onnx= loadEngine= saveEngine=", "the model or the engine to read, and the engine to write"},
    {Fate::kBuilds,
     "minShapes= optShapes= maxShapes= profile=", "the shapes to build for: a:1x3x8x8,b:1x128"},
    {Fate::kRuns, "shapes= useProfile=", "the shapes to run"},
    {Fate::kBuilds, "fp16 int8 best bf16 fp8 int4 stronglyTyped", "the precisions that are allowed"},
    {Fate::kBuilds, "calib=", "a calibration cache to read"},
    {Fate::kBuilds, "precisionConstraints= layerPrecisions= layerOutputTypes=",
     "none, prefer or obey; and lists such as *:fp16,/head/*:fp32"},
    {Fate::kBuilds, "sparsity=", "disable, enable or force"},
    {Fate::kBuilds, "inputIOFormats= outputIOFormats=", "one for all tensors, or one for each: fp16:chw"},
    {Fate::kBuilds, "memPoolSize= workspace=", "the most scratch memory: workspace:4096, or 4096, in MiB"},
    {Fate::kBuilds, "timingCacheFile=", "kernel timings to reuse and extend"},
    {Fate::kRuns, "skipInference|buildOnly", "stop after the build"},
    {Fate::kRuns, "device=", "a GPU's index, or auto, cpu, cuda, cuda:N or cuda:sm_XY"},
    {Fate::kRuns, "threads", "with a number, the CPU's threads; streams always have a thread each"},
    {Fate::kRuns, "loadInputs=", "raw files for the inputs: a:a.bin,b:b.bin"},
    {Fate::kRuns, "warmUp= duration= iterations= idleTime=", "in ms (200), s (3), runs (10) and ms (0)"},
    {Fate::kRuns, "infStreams|streams=", "how many inferences run at once"},
    {Fate::kRuns, "noDataTransfers includeDataTransfers", "whether copies to and from the host are timed"},
    {Fate::kRuns, "avgRuns= percentile=", "the runs in a line of the trace (10), and percentiles (90,95,99)"},
    {Fate::kRuns, "dumpOutput dumpProfile dumpLayerInfo dumpOptimizationProfile", "log these"},
    {Fate::kRuns, "exportOutput= exportProfile= exportLayerInfo= exportTimes=", "write these as JSON"},
    {Fate::kRuns, "dumpRawBindingsToFile", "write each input and output to a raw file"},
    {Fate::kRuns, "profilingVerbosity|nvtxMode=", "layer_names_only, detailed or none"},
    {Fate::kRuns, "verbose help", "log each rewrite and fusion; print this"},

    {Fate::kHolds,
     "explicitBatch noTF32 useCudaGraph separateProfileRun exposeDMA versionCompatible|vc "
     "hardwareCompatibilityLevel excludeLeanRuntime",
     "these ask for what Octavo always does"},

    {Fate::kNoted,
     "tacticSources builderOptimizationLevel avgTiming minTiming heuristic maxTactics noBuilderCache "
     "noCompilationCache errorOnTimingCacheMiss tilingOptimizationLevel l2LimitForTiling maxAuxStreams "
     "preview directIO",
     "Octavo times its own kernels, and chooses their layouts and streams"},
    {Fate::kNoted, "noCudaGraph", "on a GPU Octavo always records its kernels as CUDA graphs"},
    {Fate::kNoted, "useSpinWait noSpinWait sleepTime",
     "inferences are launched back to back, and the device times them"},
    {Fate::kNoted,
     "useManagedMemory allocationStrategy persistentCacheRatio allowWeightStreaming weightStreamingBudget "
     "monitorMemory",
     "an engine keeps its weights and tensors in the device's memory"},
    {Fate::kNoted, "refit dumpRefit stripWeights stripAllWeights weightless",
     "an engine always holds its weights"},
    {Fate::kNoted, "minShapesCalib optShapesCalib maxShapesCalib calibProfile",
     "a calibration cache holds for all shapes"},
    {Fate::kNoted, "allowGPUFallback", "no layer runs on a DLA"},
    {Fate::kNoted,
     "useRuntime leanDLLPath tempdir tempfileControls runtimePlatform ignoreParsedPluginLibs "
     "pluginInstanceNorm uint8AsymmetricQuantizationDLA",
     "there is one runtime, and it loads no plugins"},
    {Fate::kNoted, "timeDeserialize timeRefit getPlanVersionOnly asyncFileReader",
     "`octavo bench` gives the time to load, and `octavo inspect` what an engine is"},

    {Fate::kRefused, "useDLACore buildDLAStandalone layerDeviceTypes", "Octavo does not run on a DLA"},
    {Fate::kRefused, "plugins staticPlugins dynamicPlugins setPluginsToSerialize",
     "Octavo loads no plugins, and runs only ONNX's own operators"},
    {Fate::kRefused, "deploy model uff uffInput uffNHWC output", "Octavo reads only ONNX, not Caffe or UFF"},
    {Fate::kRefused, "batch maxBatch", "an ONNX model's batch is a part of its shapes, which --shapes sets"},
    {Fate::kRefused, "safe consistency restricted", "Octavo has no safety-certified runtime"},
    {Fate::kRefused, "markDebug markUnfusedTensorsAsDebugTensors saveDebugTensors saveAllDebugTensors",
     "an engine gives only its outputs, and `octavo compare` measures the tensors within"}};

struct Flag {
  const Group* group;
  std::string name, spelling;
  bool needs_value;
};

std::vector<Flag> all_flags() {
  std::vector<Flag> flags;
  for (const Group& group : kGroups) {
    for (std::string_view entry : split(group.names, ' ')) {
      const bool needs_value = entry.ends_with('=');
      if (needs_value) entry.remove_suffix(1);
      const std::vector<std::string_view> spellings = split(entry, '|');
      for (const std::string_view spelling : spellings)
        flags.push_back(
            {&group, fmt::format("--{}", spellings[0]), fmt::format("--{}", spelling), needs_value});
    }
  }
  return flags;
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

const Flag& find_flag(const std::vector<Flag>& flags, const std::string& spelling) {
  const auto found = std::ranges::find(flags, spelling == "-h" ? "--help" : spelling, &Flag::spelling);
  if (found != flags.end()) return *found;
  const Flag& nearest = *std::ranges::min_element(flags, {}, [&](const Flag& flag) {
    return edit_distance(lower_case(spelling), lower_case(flag.spelling));
  });
  refuse("Unknown option: " + printable(spelling),
         spelling.starts_with('-') ? nearest.spelling + ", which is the nearest, or --help"
                                   : "write each flag as --name or --name=value");
}

}  // namespace

Arguments::Arguments(std::span<char* const> words) {
  const std::vector<Flag> flags = all_flags();
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i];
    const size_t equals = word.find('=');
    const Flag& flag = find_flag(flags, word.substr(0, equals));
    std::string value = equals == std::string::npos ? "" : word.substr(equals + 1);
    // As Octavo's other commands take these two.
    if ((word == "--device" || word == "--threads") && i + 1 < words.size() && words[i + 1][0] != '-')
      value = words[++i];
    if (flag.needs_value && value.empty())
      refuse(flag.spelling + " needs a value", fmt::format("write {}=VALUE", flag.spelling));
    const Fate fate = flag.group->fate;
    if (fate == Fate::kRefused && word != "--useDLACore=-1")
      refuse(fmt::format("{} is not supported: {}", flag.spelling, flag.group->text),
             "leave it out, or use TensorRT for this");
    if (fate == Fate::kNoted && !has(flag.name))
      log_warning(fmt::format("{} has no effect: {}", flag.spelling, flag.group->text));
    given_.push_back({flag.name, value, fate == Fate::kBuilds});
  }
}

bool Arguments::has(std::string_view name) const {
  return std::ranges::find(given_, name, &Argument::name) != given_.end();
}

std::string Arguments::text(std::string_view name, std::string_view otherwise) const {
  const auto last = std::ranges::find(given_.rbegin(), given_.rend(), name, &Argument::name);
  return last == given_.rend() ? std::string(otherwise) : last->value;
}

std::string Arguments::list(std::string_view name) const {
  std::vector<std::string> values;
  for (const Argument& argument : given_)
    if (argument.name == name) values.push_back(argument.value);
  return join(values, ",");
}

std::string Arguments::choice(std::string_view name, const std::vector<std::string>& choices) const {
  std::string value = text(name, choices[0]);
  if (std::ranges::count(choices, value) == 0) reject(name, value, "one of " + join(choices, ", "));
  return value;
}

double Arguments::number(std::string_view name, double otherwise, double least, double most) const {
  if (text(name).empty()) return otherwise;
  const std::vector<double> numbers = parse_numbers<double>(text(name), ',');
  const bool within = numbers.size() == 1 && numbers[0] >= least && numbers[0] <= most;
  if (!within) reject(name, text(name), fmt::format("a number from {} to {}", least, most));
  return numbers[0];
}

int Arguments::integer(std::string_view name, int otherwise, int least, int most) const {
  const double value = number(name, otherwise, least, most);
  if (value != std::floor(value)) reject(name, text(name), "a whole number");
  return static_cast<int>(value);
}

std::string help_text() {
  std::string text = "Octavo, with the flags of TensorRT's trtexec. Write each as --name or --name=value.\n";
  for (const Group& group : kGroups) {
    text += "\n";
    for (const Flag& flag : all_flags())
      if (flag.group == &group) text += fmt::format("  {}{}", flag.spelling, flag.needs_value ? "=..." : "");
    const char* fate = group.fate == Fate::kNoted     ? "no effect: "
                       : group.fate == Fate::kRefused ? "refused: "
                                                      : "";
    text += fmt::format("\n      {}{}", fate, group.text);
  }
  return text + "\n";
}

}  // namespace octavo::cli::trtexec
