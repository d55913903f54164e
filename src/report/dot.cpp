#include "report/dot.h"

#include "base/text.h"
#include "report/dataflow.h"
#include "report/words.h"

namespace octavo {
namespace {

// As in html/page.css.
struct Colours {
  std::string_view line, fill;
};
constexpr Colours kInt8{"#0e9676", "#dff1ed"}, kFp16{"#3f74e0", "#e6edfb"}, kFp32{"#d9820b", "#faefdf"},
    kOther{"#8791a1", "#ffffff"}, kReformat{"#c42bb0", "#f3c9ed"};

Colours colours_of(const LayerInfo& layer) {
  if (layer.kind == "view") return kOther;
  if (layer.kind == "reformat") return kReformat;
  return layer.precision == Precision::kInt8 ? kInt8 : layer.precision == Precision::kFp16 ? kFp16 : kFp32;
}

Colours colours_of(const TensorInfo& tensor) {
  if (tensor.quantization) return kInt8;
  return tensor.dtype == DType::kFloat16 ? kFp16 : tensor.dtype == DType::kFloat32 ? kFp32 : kOther;
}

// In a label Graphviz expands backslash sequences such as \N, and HTML's entities. It cannot read a string of
// over 16 kB, which is one more reason for shortened().
std::string label(std::initializer_list<std::string> lines) {
  std::string text;
  for (const std::string& line : lines) {
    if (!text.empty()) text += "\\n";
    for (const char c : line) {
      if (c == '"' || c == '\\') text += '\\';
      text += c == '&' ? "&amp;" : std::string(1, c);
    }
  }
  return '"' + text + '"';
}

std::string type_text(const TensorInfo& tensor) {
  return fmt::format("{} {}", name_of(tensor.dtype), shortened(shape_text(tensor)));
}

std::string layer_node(size_t index, const LayerInfo& layer) {
  const Colours colours = colours_of(layer);
  const std::string kind = layer.links.empty() ? layer.kind : fmt::format("chain of {}", layer.links.size());
  const char* look = layer.kind == "reformat" ? R"(, shape=hexagon, style="filled,bold")"
                     : layer.kind == "view"   ? R"(, style="rounded,dashed")"
                                              : "";
  return fmt::format("  layer{} [label={}, tooltip={}, color=\"{}\", fillcolor=\"{}\"{}];\n", index,
                     label({shortened(layer.name), fmt::format("{} {}", kind, name_of(layer.precision))}),
                     label({shortened(layer.tactic)}), colours.line, colours.fill, look);
}

std::string port_nodes(std::string_view side, const std::vector<TensorInfo>& ports) {
  std::string text;
  for (size_t i = 0; i < ports.size(); ++i)
    text += fmt::format("  {}{} [label={}, shape=ellipse, style=solid];\n", side, i,
                        label({shortened(ports[i].name), type_text(ports[i])}));
  return text;
}

}  // namespace

std::string plan_dot(const Engine& engine) {
  const Description plan = engine.describe();
  std::string text =
      "digraph plan {\n"
      "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=11];\n"
      "  edge [fontname=Helvetica, fontsize=9, penwidth=1.5];\n" +
      port_nodes("input", plan.inputs);
  for (size_t i = 0; i < plan.layers.size(); ++i) text += layer_node(i, plan.layers[i]);
  text += port_nodes("output", plan.outputs);
  for (const auto& [from, output, to, input] : dataflow(engine)) {
    const bool enters = from == Edge::kCaller, leaves = to == Edge::kCaller;
    const TensorInfo& tensor = enters ? plan.inputs[output] : plan.layers[from].outputs[output];
    text += fmt::format("  {}{} -> {}{} [label={}, color=\"{}\"];\n", enters ? "input" : "layer",
                        enters ? output : from, leaves ? "output" : "layer", leaves ? input : to,
                        label({" " + type_text(tensor)}), colours_of(tensor).line);
  }
  return text + "}\n";
}

}  // namespace octavo
