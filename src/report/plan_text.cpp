#include "report/plan_text.h"

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "report/table.h"
#include "report/words.h"

namespace octavo {
namespace {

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
  std::vector<TableRow> rows;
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

const char* verdict_of(const Sparsity& sparsity) {
  return sparsity.chosen ? "chosen" : sparsity.eligible ? "eligible" : "no";
}

// A few reasons serve most layers, so the rows refer to them by number.
std::string layers_text(const Description& engine) {
  std::vector<std::string> reasons;
  const auto refer_to = [&](const std::string& why) {
    auto reason = std::ranges::find(reasons, why);
    if (reason == reasons.end()) reason = reasons.insert(reason, why);
    return fmt::format("({})", reason - reasons.begin() + 1);
  };
  constexpr int kSparseColumn = 4;
  std::vector<TableRow> rows{{"#", "kind", "precision", "why", "2:4", "MACs", "result", "tactic", "layer"}};
  const auto add_row = [&](const LayerInfo& layer, const std::string& number, const std::string& indent) {
    rows.push_back({number, indent + layer.kind, std::string(name_of(layer.precision)), refer_to(layer.why),
                    layer.sparsity
                        ? fmt::format("{} {}", verdict_of(*layer.sparsity), refer_to(layer.sparsity->why))
                        : "",
                    layer.multiply_adds > 0 ? with_prefix(static_cast<double>(layer.multiply_adds), "") : "",
                    result_text(layer), layer.tactic, indent + layer.name});
  };
  const std::function<void(const LayerInfo&, const std::string&)> add_parts = [&](const LayerInfo& layer,
                                                                                  const std::string& indent) {
    for (const LayerInfo& link : layer.links) add_row(link, "", indent + "> ");
    for (size_t body = 0; body < layer.bodies.size(); ++body) {
      const std::string deeper = indent + (layer.bodies.size() == 1 ? "| " : body == 0 ? "then " : "else ");
      for (const LayerInfo& inner : layer.bodies[body]) {
        add_row(inner, "", deeper);
        add_parts(inner, deeper);
      }
    }
  };
  for (size_t i = 0; i < engine.layers.size(); ++i) {
    add_row(engine.layers[i], std::to_string(i), "");
    add_parts(engine.layers[i], "");
  }
  const bool sparse = std::any_of(rows.begin() + 1, rows.end(),
                                  [](const TableRow& row) { return !row[kSparseColumn].empty(); });
  if (!sparse)
    for (TableRow& row : rows) row.erase(row.begin() + kSparseColumn);
  std::string text = format_table(rows, sparse ? "rllllrlll" : "rlllrlll") + "\n";
  for (size_t i = 0; i < reasons.size(); ++i) text += fmt::format("({}) {}\n", i + 1, printable(reasons[i]));
  return text;
}

}  // namespace

std::string plan_text(const Description& engine) {
  return join({ports_text(engine), layers_text(engine), summary_text(engine)}, "\n");
}

}  // namespace octavo
