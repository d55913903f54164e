#include "report/diff_text.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "quantize/sqnr.h"
#include "report/table.h"
#include "report/words.h"

namespace octavo {
namespace {

using Kind = Change::Kind;

constexpr size_t kMostLayers = 20;

std::string db_text(double db) {
  if (db >= kExactDb) return "exact";
  return db <= -kExactDb ? "not finite" : fmt::format("{:.1f} dB", db);
}

std::string ms_text(double ms) {
  if (std::abs(ms) >= 100) return fmt::format("{:.0f} ms", ms);
  return std::abs(ms) >= 0.1 ? fmt::format("{:.3g} ms", ms) : fmt::format("{:.3g} us", 1000 * ms);
}

double added_ms(const LayerDiff& layer) {
  return layer.time && layer.time->differs ? layer.time->b_ms - layer.time->a_ms : 0;
}

std::string added_text(double ms) { return (ms > 0 ? "+" : "") + ms_text(ms); }

bool changes_values(const Change& change) {
  return change.kind == Kind::kModel || change.kind == Kind::kPrecision || change.kind == Kind::kScale ||
         change.kind == Kind::kWeights;
}

// Why a layer takes another time. Its changes are sorted, the deepest first.
std::string_view time_cause(const LayerDiff& layer) {
  for (const Change& change : layer.changes) {
    if (change.kind == Kind::kModel) return "other nodes";
    if (change.kind == Kind::kPrecision) return "another precision";
    if (change.kind == Kind::kFusion) return "another fusion";
    if (change.kind == Kind::kReformat) return "another reformat";
    if (change.kind == Kind::kTactic) return "another tactic";
  }
  return "other sizes or types";
}

std::string time_finding(const Difference& difference) {
  const TimePair& time = *difference.time;
  double layers_ms = 0;
  for (const LayerDiff& layer : difference.layers) layers_ms += added_ms(layer);
  const double sign = (time.differs ? time.b_ms - time.a_ms : layers_ms) > 0 ? 1 : -1;
  const std::string text =
      time.differs ? fmt::format("B is {:.2f}x {}: {} against {}.", std::pow(time.b_ms / time.a_ms, sign),
                                 sign > 0 ? "slower" : "faster", ms_text(time.b_ms), ms_text(time.a_ms))
                   : fmt::format("The whole times differ by no more than noise explains: A {}, B {}.",
                                 ms_text(time.a_ms), ms_text(time.b_ms));
  struct Cause {
    double ms = 0;
    size_t layers = 0;
    const LayerDiff* most = nullptr;
  };
  std::map<std::string_view, Cause> causes;
  for (const LayerDiff& layer : difference.layers) {
    const double ms = sign * added_ms(layer);
    if (ms <= 0) continue;
    Cause& cause = causes[difference.a.device == difference.b.device ? time_cause(layer) : "another device"];
    cause.ms += ms;
    ++cause.layers;
    if (cause.most == nullptr || ms > sign * added_ms(*cause.most)) cause.most = &layer;
  }
  if (causes.empty()) return text + (time.differs ? " No single layer stands out." : "");
  const auto& [why, cause] =
      *std::ranges::max_element(causes, {}, [](const auto& entry) { return entry.second.ms; });
  const std::string_view verb = sign > 0 ? "loses" : "gains";
  if (cause.layers == 1)
    return fmt::format("{} B {} {} in {}, with {}.", text, verb, ms_text(cause.ms),
                       quote(brief(cause.most->name)), why);
  return fmt::format("{} B {} {} in {} layers with {}, most in {} ({}).", text, verb, ms_text(cause.ms),
                     cause.layers, why, quote(brief(cause.most->name)),
                     ms_text(sign * added_ms(*cause.most)));
}

std::optional<double> worst_when_built(const Description& engine) {
  if (!engine.accuracy || engine.accuracy->sqnr_db.empty()) return {};
  double worst = kExactDb;
  for (const auto& [name, db] : engine.accuracy->sqnr_db) worst = std::min(worst, db);
  return worst;
}

// "precision, weights"
std::string value_causes(const LayerDiff& layer) {
  std::vector<std::string> kinds;
  for (const Change& change : layer.changes)
    if (changes_values(change) && std::ranges::count(kinds, name_of(change.kind)) == 0)
      kinds.emplace_back(name_of(change.kind));
  return join(kinds, ", ");
}

void add_value_findings(const Difference& difference, std::vector<std::string>& findings) {
  const ValueDiff& values = *difference.values;
  const std::string samples = counted(values.samples, "sample");
  const auto worst = std::ranges::min_element(values.outputs, {}, &TensorDiff::sqnr_db);
  const bool outputs_differ = worst != values.outputs.end() && worst->sqnr_db < kExactDb;
  if (outputs_differ) {
    findings.push_back(fmt::format("On {}, output {} of B is {} against A's, and differs by up to {:.3g}.",
                                   samples, quote(worst->tensor), db_text(worst->sqnr_db), worst->max_abs));
  } else if (worst != values.outputs.end()) {
    findings.push_back(fmt::format("On {}, the outputs are equal.", samples));
  }
  if (const std::optional<TensorDiff>& first = values.first) {
    findings.push_back(fmt::format(
        "The first layer whose output differs is {}: tensor {} is {}, and differs by up to {:.3g}.",
        quote(brief(first->layer)), quote(first->tensor), db_text(first->sqnr_db), first->max_abs));
  } else if (outputs_differ) {
    findings.emplace_back(
        "No layer's output differs by itself, so the cause is in the kernels' float sums or in "
        "the formats of inputs and outputs.");
  }
  const LayerDiff* most = nullptr;
  for (const LayerDiff& layer : difference.layers)
    if (layer.added_db && *layer.added_db < (most != nullptr ? *most->added_db : kExactDb) &&
        std::ranges::any_of(layer.changes, changes_values))
      most = &layer;
  if (most != nullptr && values.first && most->name != values.first->layer)
    findings.push_back(fmt::format("The difference grows most in {} ({}), to {}.", quote(brief(most->name)),
                                   value_causes(*most), db_text(*most->sqnr_db)));
}

std::string count_finding(const Difference& difference) {
  std::map<Kind, size_t> layers;
  for (const LayerDiff& layer : difference.layers)
    for (size_t i = 0; i < layer.changes.size(); ++i)
      if (i == 0 || layer.changes[i].kind != layer.changes[i - 1].kind) ++layers[layer.changes[i].kind];
  std::vector<std::string> parts;
  parts.reserve(layers.size());
  for (const auto& [kind, count] : layers) parts.push_back(fmt::format("{} in {}", name_of(kind), count));
  return fmt::format("{} of {} changed{}{}.", difference.layers.size(),
                     counted(difference.layers.size() + difference.same_layers, "layer"),
                     parts.empty() ? "" : ": ", join(parts, ", "));
}

std::string same_finding(const Difference& difference) {
  std::string text = "The engines are the same in scales, weights, precisions";
  text += difference.layers.empty() ? ", fusions and tactics"
                                    : fmt::format(" and fusions, and other tactics in {} take no other time",
                                                  counted(difference.layers.size(), "layer"));
  if (difference.values)
    text += fmt::format("; outputs are equal on {}", counted(difference.values->samples, "sample"));
  return text + ".";
}

std::string changes_text(const std::vector<Change>& changes, const std::string& owner) {
  std::vector<TableRow> rows;
  for (const Change& change : changes) {
    const bool named = !change.subject.empty() && change.subject != owner;
    rows.push_back({"", fmt::format("{:9}", name_of(change.kind)),
                    (named ? brief(change.subject) + ": " : "") + change_text(change)});
  }
  return format_table(rows, "lll");
}

std::string layer_text(const LayerDiff& layer) {
  std::string text = printable(brief(layer.name)) + "\n";
  if (layer.time && layer.time->differs)
    text += fmt::format("  time       {} -> {} ({})\n", ms_text(layer.time->a_ms), ms_text(layer.time->b_ms),
                        added_text(added_ms(layer)));
  if (layer.sqnr_db && *layer.sqnr_db < kExactDb)
    text += fmt::format("  output     {}\n", db_text(*layer.sqnr_db));
  return text + changes_text(layer.changes, layer.name);
}

}  // namespace

std::string brief(std::string_view names) {
  constexpr size_t kLeastSaved = 12;
  std::string text;
  std::string_view previous;
  while (!names.empty()) {
    const size_t end = std::min(names.find_first_of("+ [],"), names.size() - 1);
    const std::string_view name = names.substr(0, end + 1);
    const size_t common = std::ranges::mismatch(name, previous).in1 - name.begin(),
                 cut = name.substr(0, common).rfind('/');
    if (cut != std::string_view::npos && cut >= kLeastSaved) {
      text += fmt::format("...{}", name.substr(cut));
    } else {
      text += name;
    }
    if (name.find('/') != std::string_view::npos) previous = name;
    names.remove_prefix(name.size());
  }
  return text;
}

bool same_engines(const Difference& difference) {
  const auto is_idle = [&](const LayerDiff& layer) {
    return difference.time && !difference.time->differs && added_ms(layer) == 0 &&
           std::ranges::all_of(layer.changes,
                               [](const Change& change) { return change.kind == Kind::kTactic; });
  };
  const auto is_exact = [](const TensorDiff& output) { return output.sqnr_db >= kExactDb; };
  return difference.changes.empty() && std::ranges::all_of(difference.layers, is_idle) &&
         !(difference.time && difference.time->differs) &&
         (!difference.values || std::ranges::all_of(difference.values->outputs, is_exact));
}

std::vector<std::string> diff_findings(const Difference& difference) {
  if (same_engines(difference)) return {same_finding(difference)};
  std::vector<std::string> findings;
  if (difference.time) findings.push_back(time_finding(difference));
  const std::optional<double> a_db = worst_when_built(difference.a), b_db = worst_when_built(difference.b);
  if (a_db && b_db && db_text(*a_db) != db_text(*b_db))
    findings.push_back(fmt::format("Against FP32, each on its own calibration data, B was {} and A {}.",
                                   db_text(*b_db), db_text(*a_db)));
  if (difference.values) add_value_findings(difference, findings);
  findings.push_back(count_finding(difference));
  return findings;
}

std::string change_text(const Change& change) {
  if (change.a.empty() != change.b.empty())
    return fmt::format("{} only in {}", brief(change.a + change.b), change.a.empty() ? "B" : "A");
  std::string text = change.a == change.b ? change.a : brief(fmt::format("{} -> {}", change.a, change.b));
  if (change.a_grid && change.b_grid && change.a_grid->scale != change.b_grid->scale) {
    const double ratio = double{change.b_grid->scale} / change.a_grid->scale;
    text += ratio >= 2 ? fmt::format(" ({:.1f}x)", ratio) : fmt::format(" ({:+.3g}%)", 100 * (ratio - 1));
  }
  if (change.sqnr_db) return fmt::format("{}, {} against A's", text, db_text(*change.sqnr_db));
  return change.a == change.b ? text + ", other values" : text;
}

std::string diff_text(const Difference& difference, const EngineNames& names) {
  std::vector<std::string> findings = diff_findings(difference);
  if (same_engines(difference)) {
    findings.insert(findings.end(), difference.notes.begin(), difference.notes.end());
    return join(findings, " ") + "\n";
  }
  std::string notes;
  for (const std::string& note : difference.notes) notes += fmt::format("Note: {}\n", note);

  std::vector<TableRow> rows;
  for (const Description* engine : {&difference.a, &difference.b})
    rows.push_back({rows.empty() ? "A" : "B", names.at(rows.size()), engine->device,
                    std::string(name_of(engine->precision)), counted(engine->layers.size(), "layer"),
                    percent(engine->int8_mac_share) + " of multiply-adds in INT8"});
  std::string text = fmt::format("{}\n{}{}\n", format_table(rows, "llllrr"), notes, join(findings, "\n"));
  if (!difference.changes.empty()) text += "\nThe whole engine\n" + changes_text(difference.changes, "");
  const size_t shown = std::min(difference.layers.size(), kMostLayers);
  if (shown > 0) text += "\nLayers, largest effect first (A -> B)\n";
  for (size_t i = 0; i < shown; ++i) text += "\n" + layer_text(difference.layers[i]);
  if (shown < difference.layers.size())
    text +=
        fmt::format("\n... and {} more, which --json and --html list.\n", difference.layers.size() - shown);
  return text;
}

}  // namespace octavo
