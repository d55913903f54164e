#include "report/plan_text.h"

#include <algorithm>

#include "base/text.h"
#include "report/table.h"

namespace octavo {
namespace {

using Layers = std::vector<const LayerInfo*>;

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string with_prefix(double number, std::string_view unit) {
  if (number >= 1e9) return fmt::format("{:.1f} G{}", number / 1e9, unit);
  if (number >= 1e6) return fmt::format("{:.1f} M{}", number / 1e6, unit);
  return fmt::format("{:.1f} k{}", number / 1e3, unit);
}

// Never "100.0%" while anything is left.
std::string percent(double share) {
  return fmt::format("{:.1f}%", share < 1 ? std::min(share * 100, 99.9) : 100);
}

// Some exporters make names of hundreds of characters, whose end tells the most. `inspect` has them whole.
std::string shortened(std::string_view name) {
  constexpr size_t kLongest = 64;
  if (name.size() <= kLongest) return printable(name);
  name.remove_prefix(name.size() - kLongest);
  while (!name.empty() && (name[0] & 0xc0) == 0x80) name.remove_prefix(1);
  return "..." + printable(name);
}

std::string some_names(const Layers& layers) {
  constexpr size_t kShown = 3;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(layers.size(), kShown); ++i) names.push_back(shortened(layers[i]->name));
  return join(names, ", ") +
         (layers.size() > kShown ? fmt::format(" and {} more", layers.size() - kShown) : "");
}

Layers of_kind(const Description& engine, std::string_view kind) {
  Layers layers;
  for (const LayerInfo& layer : engine.layers)
    if (layer.kind == kind) layers.push_back(&layer);
  return layers;
}

// The reasons that cost the most multiply-adds come first.
std::string float_layers_text(const Description& engine) {
  constexpr size_t kShown = 6;
  struct Cause {
    std::string why;
    Layers layers;
    int64_t multiply_adds = 0;
  };
  std::vector<Cause> causes;
  for (const LayerInfo& layer : engine.layers) {
    if (layer.precision == Precision::kInt8 || layer.kind == "view" || layer.kind == "reformat") continue;
    auto cause = std::ranges::find(causes, layer.why, &Cause::why);
    if (cause == causes.end()) cause = causes.insert(cause, {layer.why});
    cause->layers.push_back(&layer);
    cause->multiply_adds += layer.multiply_adds;
  }
  std::ranges::stable_sort(causes, std::greater(), &Cause::multiply_adds);
  std::string text = causes.empty() ? "Float      no layer\n" : "";
  for (size_t i = 0; i < std::min(causes.size(), kShown); ++i)
    text += fmt::format("{:11}{}: {}\n", i == 0 ? "Float" : "", some_names(causes[i].layers),
                        printable(causes[i].why));
  if (causes.size() > kShown)
    text += fmt::format("{:11}and {}, which `octavo inspect` lists\n", "",
                        counted(causes.size() - kShown, "other reason"));
  return text;
}

std::string float_engine_text(const Description& engine) {
  const bool widened = engine.precision == Precision::kFp16 && engine.device == "cpu";
  return fmt::format("Float      every layer: the engine is built for {}{}\n", name_of(engine.precision),
                     widened ? ", which a CPU runs as fp32" : "");
}

std::string port_notes(const TensorInfo& port) {
  std::vector<std::string> notes;
  if (port.layout != "nchw" && port.layout != "row_major") notes.push_back(port.layout);
  if (const auto& codes = port.quantization)
    notes.push_back(fmt::format("scale {}, zero point {}", codes->scale, codes->zero_point));
  if (const auto& range = port.range) {
    if (!range->max.empty())
      notes.push_back(fmt::format("from {} to {}", shape_text(range->min), shape_text(range->max)));
    notes.push_back("tuned at " + shape_text(range->opt));
  }
  return join(notes, ", ");
}

std::string ports_text(const Description& engine) {
  std::vector<Row> rows;
  for (const auto& [role, ports] : {std::pair{"input", &engine.inputs}, std::pair{"output", &engine.outputs}})
    for (const TensorInfo& port : *ports)
      rows.push_back({role, port.name, std::string(name_of(port.dtype)), shape_text(port), port_notes(port)});
  return format_table(rows, "lllll");
}

std::string result_text(const LayerInfo& layer) {
  if (layer.outputs.empty()) return {};
  std::vector<std::string> types;
  for (const TensorInfo& output : layer.outputs)
    if (std::ranges::find(types, name_of(output.dtype)) == types.end())
      types.emplace_back(name_of(output.dtype));
  const TensorInfo& first = layer.outputs[0];
  return fmt::format("{} {}{}", join(types, "+"), shape_text(first),
                     first.layout == "row_major" ? "" : " " + first.layout);
}

// A few reasons serve most layers, so the rows refer to them by number.
std::string layers_text(const Description& engine) {
  std::vector<std::string> reasons;
  std::vector<Row> rows{{"#", "kind", "precision", "why", "MACs", "result", "tactic", "layer"}};
  for (const LayerInfo& layer : engine.layers) {
    auto reason = std::ranges::find(reasons, layer.why);
    if (reason == reasons.end()) reason = reasons.insert(reason, layer.why);
    rows.push_back({std::to_string(rows.size() - 1), layer.kind, std::string(name_of(layer.precision)),
                    fmt::format("({})", reason - reasons.begin() + 1),
                    layer.multiply_adds > 0 ? with_prefix(static_cast<double>(layer.multiply_adds), "") : "",
                    result_text(layer), layer.tactic, layer.name});
  }
  std::string text = format_table(rows, "rlllrlll") + "\n";
  for (size_t i = 0; i < reasons.size(); ++i) text += fmt::format("({}) {}\n", i + 1, printable(reasons[i]));
  return text;
}

}  // namespace

std::string summary_text(const Description& engine) {
  const Layers reformats = of_kind(engine, "reformat"), hosted = of_kind(engine, "host");
  std::string text = fmt::format(
      "Engine     {} for {}{}, {}, {}\n", name_of(engine.precision), engine.device,
      engine.built_for == engine.device ? "" : " (built for " + printable(engine.built_for) + ")",
      counted(engine.layers.size(), "layer"), with_prefix(static_cast<double>(engine.file_bytes), "B"));
  text += fmt::format("INT8       {} of multiply-adds\n", percent(engine.int8_mac_share));
  text += engine.precision == Precision::kInt8 ? float_layers_text(engine) : float_engine_text(engine);
  text += fmt::format("Reformats  {}{}{}\n", reformats.size(), reformats.empty() ? "" : ": ",
                      some_names(reformats));
  if (!hosted.empty())
    text += fmt::format("No kernel  {}, run by reference code on the host\n", some_names(hosted));
  return text;
}

std::string plan_text(const Description& engine) {
  return join({ports_text(engine), layers_text(engine), summary_text(engine)}, "\n");
}

}  // namespace octavo
