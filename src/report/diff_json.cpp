#include "report/diff_json.h"

#include <cmath>

#include "base/text.h"
#include "report/html/page.h"
#include "report/json.h"

namespace octavo {
namespace {

// Keys, each with its value as JSON.
using Fields = std::vector<std::pair<std::string_view, std::string>>;

std::string object(const Fields& fields) {
  std::vector<std::string> parts;
  parts.reserve(fields.size());
  for (const auto& [key, value] : fields) parts.push_back(fmt::format("\"{}\": {}", key, value));
  return "{" + join(parts, ", ") + "}";
}

template <class Item, class Write>
std::string list(const std::vector<Item>& items, Write write, std::string_view separator = ", ") {
  std::vector<std::string> parts;
  parts.reserve(items.size());
  for (const Item& item : items) parts.push_back(write(item));
  return "[" + join(parts, separator) + "]";
}

std::string number(const std::optional<double>& value) {
  return value && std::isfinite(*value) ? fmt::format("{}", *value) : "null";
}

std::string flag(bool value) { return value ? "true" : "false"; }

std::string time_json(const std::optional<TimePair>& time) {
  if (!time) return "null";
  return object(
      {{"a_ms", number(time->a_ms)}, {"b_ms", number(time->b_ms)}, {"differs", flag(time->differs)}});
}

std::string change_json(const Change& change) {
  Fields fields{{"kind", json_string(name_of(change.kind))},
                {"subject", json_string(change.subject)},
                {"a", json_string(change.a)},
                {"b", json_string(change.b)},
                {"text", json_string(change_text(change))}};
  if (const auto& grid = change.a_grid)
    fields.insert(fields.end(),
                  {{"a_scale", number(grid->scale)}, {"a_zero_point", number(grid->zero_point)}});
  if (const auto& grid = change.b_grid)
    fields.insert(fields.end(),
                  {{"b_scale", number(grid->scale)}, {"b_zero_point", number(grid->zero_point)}});
  if (change.sqnr_db) fields.emplace_back("sqnr_db", number(change.sqnr_db));
  return object(fields);
}

std::string planned_json(const LayerInfo& layer) {
  return object({{"name", json_string(layer.name)},
                 {"kind", json_string(layer.kind)},
                 {"precision", json_string(name_of(layer.precision))},
                 {"tactic", json_string(layer.tactic)},
                 {"why", json_string(layer.why)}});
}

std::string layer_json(const LayerDiff& layer) {
  return object({{"name", json_string(layer.name)},
                 {"title", json_string(brief(layer.name))},
                 {"nodes", list(layer.nodes, json_string)},
                 {"effect", number(layer.effect)},
                 {"changes", list(layer.changes, change_json)},
                 {"time", time_json(layer.time)},
                 {"sqnr_db", number(layer.sqnr_db)},
                 {"added_db", number(layer.added_db)},
                 {"a", list(layer.a, planned_json)},
                 {"b", list(layer.b, planned_json)}});
}

std::string tensor_json(const TensorDiff& tensor) {
  Fields fields{{"tensor", json_string(tensor.tensor)},
                {"sqnr_db", number(tensor.sqnr_db)},
                {"max_abs", number(tensor.max_abs)}};
  if (!tensor.layer.empty()) fields.emplace(fields.begin(), "layer", json_string(tensor.layer));
  return object(fields);
}

std::string values_json(const std::optional<ValueDiff>& values) {
  if (!values) return "null";
  return object({{"samples", std::to_string(values->samples)},
                 {"probed_samples", std::to_string(values->probed_samples)},
                 {"outputs", list(values->outputs, tensor_json)},
                 {"first", values->first ? tensor_json(*values->first) : "null"},
                 {"layers", list(values->layers, tensor_json, ",\n  ")}});
}

std::string engine_json(const Description& engine, const std::string& name) {
  return object({{"name", json_string(name)},
                 {"device", json_string(engine.device)},
                 {"precision", json_string(name_of(engine.precision))},
                 {"int8_mac_share", number(engine.int8_mac_share)},
                 {"layers", std::to_string(engine.layers.size())},
                 {"file_bytes", std::to_string(engine.file_bytes)}});
}

}  // namespace

std::string diff_json(const Difference& difference, const EngineNames& names) {
  return object({{"same", flag(same_engines(difference))},
                 {"findings", list(diff_findings(difference), json_string, ",\n  ")},
                 {"notes", list(difference.notes, json_string, ",\n  ")},
                 {"a", engine_json(difference.a, names[0])},
                 {"b", engine_json(difference.b, names[1])},
                 {"time", time_json(difference.time)},
                 {"changes", list(difference.changes, change_json, ",\n  ")},
                 {"same_layers", std::to_string(difference.same_layers)},
                 {"layers", list(difference.layers, layer_json, ",\n  ")},
                 {"values", values_json(difference.values)}}) +
         "\n";
}

std::string diff_html(const Difference& difference, const EngineNames& names) {
  return page_html({fmt::format("{} against {}", names[1], names[0]),
                    {"diff.css", "diff.js"},
                    diff_json(difference, names)});
}

}  // namespace octavo
