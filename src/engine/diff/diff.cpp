#include "octavo/diff.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/check.h"
#include "base/text.h"
#include "engine/diff/changes.h"
#include "engine/diff/times.h"
#include "engine/diff/values.h"

namespace octavo {
namespace {

using Kind = Change::Kind;

// About the relative error of rounding a tensor to 8 bits.
constexpr double kRoundingError = 0.02;

double amplitude(double db) { return std::min(std::pow(10, -db / 20), 1.0); }

// A guess at the relative change in a layer's values, for when there is no data.
double likely_effect(const Change& change) {
  if (change.kind == Kind::kModel) return 1;
  if (change.sqnr_db) return amplitude(*change.sqnr_db);
  if (change.a_grid && change.b_grid)
    return kRoundingError * std::abs(std::log2(change.b_grid->scale / change.a_grid->scale));
  if (change.kind == Kind::kPrecision) return 2 * kRoundingError;
  return change.kind == Kind::kScale || change.kind == Kind::kWeights ? kRoundingError : 0;
}

double effect_of(const LayerDiff& layer, const std::optional<TimePair>& whole) {
  double effect = 0;
  for (const Change& change : layer.changes) effect = std::max(effect, likely_effect(change));
  if (layer.added_db &&
      has_change(layer.changes, {Kind::kModel, Kind::kPrecision, Kind::kScale, Kind::kWeights}))
    effect = amplitude(*layer.added_db);
  if (whole && layer.time && layer.time->differs)
    effect =
        std::max(effect, std::abs(layer.time->b_ms - layer.time->a_ms) / std::max(whole->a_ms, whole->b_ms));
  return effect;
}

}  // namespace

std::string_view name_of(Change::Kind kind) {
  constexpr std::array kNames{"model",    "device", "format",  "precision", "fusion",
                              "reformat", "scale",  "weights", "tactic"};
  return kNames.at(static_cast<size_t>(kind));
}

Difference diff(const Engine& a, const Engine& b, const DiffOptions& options) {
  const bool bounded = options.seconds >= 0 && options.seconds <= 86400;
  if (!bounded) refuse(fmt::format("--seconds cannot be {}", options.seconds), "give a time from 0 to 86400");
  Difference result;
  const Side first("A", a, options, result.notes), second("B", b, options, result.notes);
  Match match(first, second);
  if (!match.a.foreign.empty() || !match.b.foreign.empty())
    result.notes.insert(
        result.notes.begin(),
        fmt::format("The engines are of different models, and are compared as far as they match: "
                    "{} of A's {} nodes are not in B, and {} of B's {} are not in A.",
                    match.a.foreign.size(), match.a.user_nodes, match.b.foreign.size(), match.b.user_nodes));
  find_plan_changes(match, result.changes);
  find_graph_changes(match, result.changes);
  if (options.data) result.values = compare_values(match, options, result.notes);
  result.time = take_times(match, result.changes, options, result.notes);

  for (LayerDiff& layer : match.groups) {
    if (layer.changes.empty() && !(layer.time && layer.time->differs)) {
      ++result.same_layers;
      continue;
    }
    std::ranges::stable_sort(layer.changes, {}, &Change::kind);
    layer.effect = effect_of(layer, result.time);
    result.layers.push_back(std::move(layer));
  }
  // Of those without a known effect, a changed fusion comes before a changed tactic.
  std::ranges::stable_sort(result.layers, {}, [](const LayerDiff& layer) {
    return std::pair(-layer.effect, layer.changes.empty() ? Kind::kTactic : layer.changes[0].kind);
  });
  result.a = first.description;
  result.b = second.description;
  return result;
}

}  // namespace octavo
