#include "engine/compare/layer_trials.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "quantize/model_units.h"
#include "quantize/weight_errors.h"

namespace octavo {
namespace {

// Two bits are lost.
constexpr double kLittleUsed = 0.25;

void blame_weights(const ComparedLayer& layer, const Sensitivity& sensitivity, Blame& blame) {
  const Graph& graph = sensitivity.graph();
  blame.part = Blame::Part::kWeights;
  double clipping = 0, rounding = 0;
  for (const size_t part : layer.parts) {
    const NodeId product = sensitivity.layers()[part].product;
    if (product == kNone) continue;
    const WeightErrors errors =
        weight_errors(graph, graph.node(product), sensitivity.originals().at(product)[0].values);
    clipping += errors.clipping;
    rounding += errors.rounding;
    blame.range_used = std::min(blame.range_used, errors.range_used);
  }
  if (blame.range_used < kLittleUsed) blame.cause = Blame::Cause::kWideRange;
  if (clipping > rounding) blame.cause = Blame::Cause::kClipping;
}

void blame_activations(const ComparedLayer& layer, const Sensitivity& sensitivity, const Probes& probes,
                       const Rescalings& rescalings, Blame& blame) {
  // With typical values this few steps from zero, a few outliers have set the range.
  constexpr double kFewSteps = 5;
  const Graph& graph = sensitivity.graph();
  double worst = 0;
  for (const size_t part : layer.parts) {
    for (const ValueId id : sensitivity.layers()[part].roundings) {
      if (!probes.damage().contains(id)) continue;
      const RoundingDamage& damage = probes.damage().at(id);
      const double harm =
          damage.signal > 0 ? (damage.clipping_noise + damage.rounding_noise) / damage.signal : 0;
      if (harm <= worst) continue;
      worst = harm;
      const Rescaling* rescaling = find_rescaling(graph, id, rescalings);
      blame.tensor =
          rescaling != nullptr ? rescaling->model_tensor : graph.value(before_rounding(graph, id)).name;
      blame.range_used = damage.range_used;
      const bool wide =
          damage.range_used < kLittleUsed || std::sqrt(damage.signal / damage.nonzeros) < kFewSteps;
      blame.cause = wide ? Blame::Cause::kWideRange : Blame::Cause::kRounding;
      if (damage.clipping_noise > damage.rounding_noise) blame.cause = Blame::Cause::kClipping;
    }
  }
}

}  // namespace

LayerTrials::LayerTrials(const Engine::State& engine, const Feed& feed, const Sensitivity& sensitivity,
                         std::vector<Batch> inputs)
    : backend_(engine.backend), feed_(feed), sensitivity_(sensitivity) {
  const std::vector<LayerParts> nothing(sensitivity.layers().size(), LayerParts::kNothing);
  examples_ = make_examples(feed.fitted(sensitivity.variant(nothing)), std::move(inputs), backend_);
  // One changed class number would outweigh any error in the scores.
  const auto is_whole = [](const auto& output) { return !is_float(output.second.dtype()); };
  for (Example& example : examples_)
    if (!std::ranges::all_of(example.outputs, is_whole)) std::erase_if(example.outputs, is_whole);
}

double LayerTrials::run(std::span<const LayerParts> parts) const {
  return worst_db(measure_sqnr(feed_.fitted(sensitivity_.variant(parts)), examples_, backend_));
}

double LayerTrials::alone(const ComparedLayer& layer, LayerParts parts) const {
  std::vector<LayerParts> all(sensitivity_.layers().size(), LayerParts::kNothing);
  for (const size_t part : layer.parts) all[part] = parts;
  return run(all);
}

Blame find_blame(const ComparedLayer& layer, const LayerTrials& trials, const Probes& probes,
                 const Rescalings& rescalings) {
  const Sensitivity& sensitivity = trials.sensitivity();
  Blame blame{.weights_db = kExactDb, .activations_db = layer.report.alone_db};
  if (std::ranges::any_of(layer.parts, [&](size_t i) { return sensitivity.layers()[i].product != kNone; })) {
    blame.weights_db = trials.alone(layer, LayerParts::kWeights);
    blame.activations_db = trials.alone(layer, LayerParts::kActivations);
  }
  if (blame.weights_db < blame.activations_db) {
    blame_weights(layer, sensitivity, blame);
  } else {
    blame_activations(layer, sensitivity, probes, rescalings, blame);
  }
  return blame;
}

}  // namespace octavo
