#include "cli/trtexec/translate.h"

#include <algorithm>
#include <cctype>

#include "base/arrays.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/trtexec/log.h"
#include "cli/trtexec/named_list.h"
#include "cli/trtexec/results.h"
#include "cli/trtexec/shapes.h"
#include "cli/values.h"

namespace octavo::cli::trtexec {
namespace {

bool is_one_of(std::string_view word, std::string_view words) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

// Where INT8 gets its ranges, for a model that has none of its own.
void choose_ranges(const Arguments& arguments, BuildOptions& options) {
  const std::string cache = arguments.text("--calib");
  std::error_code unreadable;
  if (!cache.empty() && (std::filesystem::exists(cache, unreadable) || unreadable)) {
    options.ranges = cache;
    return;
  }
  options.invent_ranges = true;
  log_warning(fmt::format("INT8 has no ranges{}; `octavo build --calib DATA` makes an accurate engine",
                          cache.empty() ? "" : ", since there is no file " + quote(cache)));
}

// A flag allows a type, and takes none away: the model's own INT8 and FP16 always stay.
void choose_precision(const Arguments& arguments, const ModelInfo& model, BuildOptions& options) {
  const bool typed = arguments.has("--stronglyTyped"), best = arguments.has("--best");
  if (typed && best) refuse("--best cannot go with --stronglyTyped", "leave one of them out");
  if (!typed && arguments.has("--fp8") && arguments.has("--int8"))
    refuse("--fp8 cannot go with --int8", "leave out --fp8");
  for (const std::string flag : {"--fp16", "--int8", "--bf16", "--fp8", "--int4"}) {
    if (!arguments.has(flag)) continue;
    if (typed) {
      log_warning(flag + " has no effect: with --stronglyTyped the types are the model's");
    } else if (flag != "--fp16" && flag != "--int8") {
      log_warning(flag + " has no effect: Octavo computes in INT8, FP16 and FP32");
    }
  }
  const auto allows = [&](std::string_view flag) { return best || (!typed && arguments.has(flag)); };
  options.float_type = allows("--fp16") ? Precision::kFp16 : model.float_type;
  options.precision = model.quantized || allows("--int8") ? Precision::kInt8 : options.float_type;
  if (!model.quantized && allows("--int8")) return choose_ranges(arguments, options);
  if (arguments.has("--calib"))
    log_warning(model.quantized ? "--calib has no effect: the model has its own scales"
                                : "--calib has no effect without --int8 or --best");
}

// A glob that matches this name alone.
std::string literal(std::string_view name) {
  std::string glob;
  for (const char c : name) {
    if (std::string_view("*?[\\").find(c) != std::string_view::npos) glob += '\\';
    glob += c;
  }
  return glob;
}

// Empty if the tensor has that type anyway, or if it cannot have it and the rule is `soft`.
std::optional<Precision> precision_for(const NamedList& list, const NodeInfo& node, const TensorInfo& output,
                                       std::string_view type, bool soft) {
  const bool of_outputs = list.flag() == "--layerOutputTypes";
  if (!is_float(output.dtype) && (type == type_name(output.dtype) || type == "int32")) return {};
  if (type == "fp32" || type == "fp16" || (type == "int8" && !of_outputs))
    return parse_precision(list.flag(), type);
  const std::string cause = fmt::format("{} cannot make {} {}", list.flag(), quote(node.name), type);
  if (!soft) refuse(cause, "use fp32 or fp16, or --precisionConstraints=prefer");
  log_warning(cause + (type == "bf16" ? ", so it is fp32" : ", so it is left as planned"));
  return type == "bf16" ? std::optional(Precision::kFp32) : std::nullopt;
}

// trtexec's patterns are not globs, and an exact name beats them, so each node gets a rule of its own.
std::vector<PrecisionRule> rules_from(NamedList list, const ModelInfo& model, bool soft) {
  const bool of_outputs = list.flag() == "--layerOutputTypes";
  for (const NamedList::Item& item : list.items())
    for (const std::string_view type : of_outputs ? split(item.value, '+') : split(item.value, ','))
      if (!is_one_of(type, "fp32 fp16 bf16 int8 int32 int64 uint8 bool"))
        reject(list.flag(), item.name + ":" + item.value, "name:type, with fp32, fp16, int8 or int32");
  std::vector<PrecisionRule> rules;
  for (const NodeInfo& node : model.nodes) {
    const NamedList::Item* item = list.find(node.name);
    if (item == nullptr || node.outputs.empty()) continue;
    if (item->name != node.name && !is_float(node.outputs[0].dtype)) continue;
    const std::vector<std::string_view> types = split(item->value, '+');
    if (types.size() > 1 && types.size() != node.outputs.size())
      refuse(fmt::format("{} gives {} types for {}, which has {} outputs", list.flag(), types.size(),
                         quote(node.name), node.outputs.size()),
             "give one type for all outputs, or one for each");
    // A rule is for a whole node, so the widest type wins.
    std::optional<Precision> widest;
    for (size_t i = 0; i < types.size(); ++i)
      if (const auto precision = precision_for(list, node, node.outputs[i], types[i], soft))
        widest = std::min(*precision, widest.value_or(*precision));
    if (widest) rules.push_back({literal(node.name), *widest});
  }
  for (const NamedList::Item& item : list.items())
    if (!item.matched)
      log_warning(
          fmt::format("{} names {}, which matches no node of the model", list.flag(), quote(item.name)));
  return rules;
}

void choose_constraints(const Arguments& arguments, const ModelInfo& model, BuildOptions& options) {
  const std::string mode = arguments.choice("--precisionConstraints", {"none", "prefer", "obey"});
  options.soft_precision = mode == "prefer";
  const auto rules = [&](const std::string& flag) {
    if (mode != "none") return rules_from({flag, arguments.list(flag)}, model, options.soft_precision);
    if (arguments.has(flag))
      log_warning(flag + " has no effect without --precisionConstraints=prefer or obey");
    return std::vector<PrecisionRule>{};
  };
  options.layer_precision = rules("--layerPrecisions");
  options.output_precision = rules("--layerOutputTypes");
}

// Whether one of the choices has its channels last. Empty if all would pad or interleave the channels.
std::optional<bool> choose_layout(std::string_view flag, std::string_view text, const TensorInfo& tensor) {
  const int64_t channels = tensor.shape.size() > 2 ? tensor.shape[1].size : 1;
  std::optional<bool> channels_last;
  for (const std::string_view layout : split(text, '+')) {
    if (!is_one_of(layout, "chw chw2 chw4 chw16 chw32 hwc hwc8 hwc16 dhwc dhwc8 cdhw32 dla_linear dla_hwc4"))
      reject(flag, text, "type:layout or a layout alone, as in fp16:chw or hwc");
    const bool dense = is_one_of(layout, "hwc dhwc") ||
                       (is_one_of(layout, "hwc8 dhwc8") && channels % 8 == 0) ||
                       (layout == "hwc16" && channels % 16 == 0);
    if (!channels_last && (dense || layout == "chw")) channels_last = dense;
  }
  return channels_last;
}

IoFormat format_for(std::string_view flag, std::string_view item, const TensorInfo& tensor) {
  const size_t colon = item.find(':');
  const bool typed = colon != std::string_view::npos;
  const std::optional<bool> channels_last =
      choose_layout(flag, typed ? item.substr(colon + 1) : item, tensor);
  const std::string request = fmt::format("{} asks for {} as {}", flag, quote(tensor.name), quote(item));
  if (!channels_last) refuse(request + ", but an engine takes and gives dense arrays", "use chw or hwc");
  if (!typed || item.substr(0, colon) == type_name(tensor.dtype)) return {{}, *channels_last};
  // Not uint8: TensorRT casts that, where Octavo would take it for codes.
  for (const DType dtype : {DType::kFloat16, DType::kInt8})
    if (item.substr(0, colon) == type_name(dtype)) return {dtype, *channels_last};
  refuse(fmt::format("{}, but it is {}", request, type_name(tensor.dtype)),
         "use the model's own type, or fp16 or int8 for a float tensor");
}

void choose_formats(const Arguments& arguments, std::string_view flag, const std::vector<TensorInfo>& tensors,
                    BuildOptions& options) {
  if (!arguments.has(flag)) return;
  const std::string text = arguments.list(flag);
  const std::vector<std::string_view> items = split(text, ',');
  if (items.size() > 1 && items.size() != tensors.size())
    refuse(
        fmt::format("{} has {} items, and the model has {} such tensors", flag, items.size(), tensors.size()),
        "give one for all, or one for each");
  for (size_t i = 0; i < tensors.size(); ++i)
    options.io_formats[tensors[i].name] = format_for(flag, items[i % items.size()], tensors[i]);
}

// In MiB, unless it has a unit.
size_t parse_pool_size(std::string_view flag, const std::string& text) {
  const bool plain = !text.empty() && std::isdigit(static_cast<unsigned char>(text.back())) != 0;
  return parse_size(flag, plain ? text + "M" : text);
}

void choose_workspace(const Arguments& arguments, BuildOptions& options) {
  if (arguments.has("--workspace"))
    options.workspace_bytes = parse_pool_size("--workspace", arguments.text("--workspace"));
  const NamedList pools("--memPoolSize", arguments.list("--memPoolSize"));
  for (const NamedList::Item& pool : pools.items()) {
    if (!is_one_of(pool.name, "workspace tacticSharedMem dlaSRAM dlaLocalDRAM dlaGlobalDRAM"))
      reject(pools.flag(), pool.name + ":" + pool.value, "workspace:4096 or workspace:0.5G");
    const size_t bytes = parse_pool_size(pools.flag(), pool.value);
    if (pool.name == "workspace") {
      options.workspace_bytes = bytes;
    } else {
      log_warning(fmt::format("--memPoolSize={} has no effect: the workspace is the only pool", pool.name));
    }
  }
}

// A script that has run with TensorRT names TensorRT's cache, which can be neither read nor given up.
std::string choose_timing_cache(const Arguments& arguments) {
  std::string path = arguments.text("--timingCacheFile");
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return path;
  const Blob file = read_file(path, "timing cache");
  if (file.bytes.empty() || file.bytes.starts_with("OCTAVO")) return path;
  std::string own = path + ".octavo";
  log_warning(fmt::format("the timing cache {} is not Octavo's, so it is left as it is and {} is used",
                          quote(path), quote(own)));
  return own;
}

}  // namespace

LoadOptions load_options(const Arguments& arguments) {
  constexpr int kMostThreads = 1024;
  const std::string device = arguments.text("--device", "auto");
  return {.device = parse_numbers<int64_t>(device, ',').empty() ? device : "cuda:" + device,
          .threads = arguments.integer("--threads", 0, 0, kMostThreads),
          .observer = log_observer(arguments.has("--verbose"))};
}

BuildOptions build_options(const Arguments& arguments) {
  BuildOptions options{load_options(arguments)};
  const std::string sparsity = arguments.choice("--sparsity", {"disable", "enable", "force"});
  options.sparsity = sparsity != "disable";
  options.force_sparsity = sparsity == "force";
  options.timing_cache = choose_timing_cache(arguments);
  choose_workspace(arguments, options);
  const ModelInfo model = describe_shaped_model(arguments, options);
  choose_precision(arguments, model, options);
  choose_constraints(arguments, model, options);
  choose_formats(arguments, "--inputIOFormats", model.inputs, options);
  choose_formats(arguments, "--outputIOFormats", model.outputs, options);
  return options;
}

}  // namespace octavo::cli::trtexec
