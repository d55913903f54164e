#include "engine/compare/advice.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "plan/chain.h"
#include "quantize/model_units.h"

namespace octavo {
namespace {

double noise_of(const ComparedLayer& layer) { return std::pow(10, -layer.report.alone_db / 10); }

class Adviser {
 public:
  Adviser(const Engine::State& engine, const std::vector<ComparedLayer>& layers, const LayerTrials& trials)
      : engine_(engine), trials_(trials), sensitivity_(trials.sensitivity()), graph_(sensitivity_.graph()) {
    for (const ComparedLayer& layer : layers)
      if (!layer.parts.empty() && !is_bound_by_format(layer)) movable_.push_back(&layer);
    for (const ComparedLayer& layer : layers) {
      all_work_ += static_cast<double>(layer.multiply_adds);
      if (layer.report.precision == Precision::kInt8) int8_work_ += static_cast<double>(layer.multiply_adds);
      if (!layer.parts.empty()) all_noise_ += noise_of(layer);
    }
  }

  size_t movable() const { return movable_.size(); }

  // The fewest of the worst layers that would gain this much, if their errors were independent.
  size_t estimate_count(double gain_db) const {
    size_t count = 0;
    for (double left = all_noise_; count < movable() && left > all_noise_ * std::pow(10, -gain_db / 10);
         ++count)
      left -= noise_of(*movable_[count]);
    return count;
  }

  // With the worst `count` in float. Weights that the model itself has rounded stay so.
  double try_count(size_t count) const {
    std::vector<LayerParts> parts(sensitivity_.layers().size(), LayerParts::kAll);
    for (const ComparedLayer* layer : std::span(movable_).first(count)) {
      for (const size_t part : layer->parts) {
        const NodeId product = sensitivity_.layers()[part].product;
        const bool own = product != kNone && is_users(graph_.node(product).input(1));
        parts[part] = own ? LayerParts::kWeights : LayerParts::kNothing;
      }
    }
    return trials_.run(parts);
  }

  Advice advice_for(size_t count, double before_db, double after_db) const {
    const Precision type = engine_.file.manifest.options.float_type;
    Advice advice{.expected_db = after_db};
    double int8_work = int8_work_;
    for (const ComparedLayer* layer : std::span(movable_).first(count)) {
      if (layer->report.precision == Precision::kInt8) int8_work -= static_cast<double>(layer->multiply_adds);
      for (const size_t part : layer->parts) {
        const QuantizedLayer& quantized = sensitivity_.layers()[part];
        for (const NodeId id : quantized.readers) add_rule(advice.layer_precision, graph_.node(id), type);
        for (const size_t index : quantized.outputs)
          if (const Node* last = last_rounding(graph_.outputs()[index]))
            add_rule(advice.layer_precision, *last, type);
      }
    }
    advice.text = fmt::format(
        "Keep the worst {} in float. On the samples of `alone`, that takes the worst output from {:.1f} dB "
        "to {}, and it leaves {:.1f}% of the multiply-adds in INT8.",
        count == 1 ? "layer" : fmt::format("{} layers", count), before_db,
        after_db < kNoErrorDb ? fmt::format("{:.1f} dB", after_db) : "no error",
        all_work_ > 0 ? 100 * int8_work / all_work_ : 0);
    return advice;
  }

  // Why flags cannot mend everything, as a sentence after a blank; or empty.
  std::string limits() const {
    for (const auto* ports : {&engine_.plan->inputs, &engine_.plan->outputs})
      for (const Port& port : *ports)
        if (port.quantized) return fmt::format(" --io-format keeps {} at 8 bits.", quote(port.name));
    for (const QuantizedLayer& layer : sensitivity_.layers())
      if (layer.product != kNone && is_users(graph_.node(layer.product).input(1)))
        return " Weights that the model itself rounds stay rounded; --calib on its float original rounds "
               "them anew.";
    return "";
  }

 private:
  static constexpr double kNoErrorDb = 100;

  bool is_users(ValueId rounded) const {
    return !graph_.node(graph_.value(rounded).producer).notes.origins.empty();
  }

  const Node* last_rounding(ValueId id) const {
    while (graph_.value(id).producer != kNone && graph_.producer(id, "DequantizeLinear") == nullptr)
      id = graph_.node(graph_.value(id).producer).input(0);
    return graph_.producer(id, "DequantizeLinear");
  }

  bool is_coded(ValueId id) const {
    const auto coded = [&](const Port& port) { return port.quantized && port.name == graph_.value(id).name; };
    return std::ranges::any_of(engine_.plan->inputs, coded) ||
           std::ranges::any_of(engine_.plan->outputs, coded);
  }

  // What reads or writes the caller's codes cannot do without them.
  bool is_bound_by_format(const ComparedLayer& layer) const {
    return std::ranges::any_of(layer.parts, [&](size_t part) {
      const QuantizedLayer& quantized = sensitivity_.layers()[part];
      return std::ranges::any_of(quantized.roundings,
                                 [&](ValueId id) { return is_coded(before_rounding(graph_, id)); }) ||
             std::ranges::any_of(quantized.outputs, [&](size_t i) { return is_coded(graph_.outputs()[i]); });
    });
  }

  const Engine::State& engine_;
  const LayerTrials& trials_;
  const Sensitivity& sensitivity_;
  const Graph& graph_;
  std::vector<const ComparedLayer*> movable_;
  double all_work_ = 0, int8_work_ = 0, all_noise_ = 0;
};

// An engine that is good enough may still have a few layers that are far worse than all the others together.
std::optional<Advice> remove_outliers(const Adviser& adviser) {
  constexpr double kWorthwhileDb = 6;
  constexpr size_t kFew = 3, kOthersForEach = 4;
  const size_t count = adviser.estimate_count(kWorthwhileDb);
  if (count == 0 || count > kFew || count * kOthersForEach > adviser.movable()) return {};
  const double before = adviser.try_count(0), after = adviser.try_count(count);
  if (after - before < kWorthwhileDb) return {};
  return adviser.advice_for(count, before, after);
}

std::optional<Advice> reach_target(const Adviser& adviser, double worst_db, double target_db) {
  // Other samples, and a new calibration, give somewhat other figures.
  constexpr double kMarginDb = 1, kLeastGainDb = 0.5;
  if (adviser.movable() == 0) return {};
  const double before = adviser.try_count(0), goal = target_db + kMarginDb + std::max(before - worst_db, 0.0);
  // Between a count that falls short and one that is enough.
  size_t short_count = 0, count = std::max<size_t>(adviser.estimate_count(goal - before), 1);
  double after = adviser.try_count(count);
  int trials = 2;
  if (after < goal && count < adviser.movable()) {
    const double best = adviser.try_count(adviser.movable());
    ++trials;
    if (best >= goal || best > after + kLeastGainDb) {
      short_count = std::exchange(count, adviser.movable());
      after = best;
    }
  }
  if (after < before + kLeastGainDb) return {};
  const double enough = after >= goal ? goal : after - kLeastGainDb;
  for (; trials < kAdviceTrials && short_count + 1 < count; ++trials) {
    const size_t middle = (short_count + count) / 2;
    const double db = adviser.try_count(middle);
    (db >= enough ? count : short_count) = middle;
    if (db >= enough) after = db;
  }
  Advice advice = adviser.advice_for(count, before, after);
  if (after < target_db) advice.text += " No flags reach the target." + adviser.limits();
  return advice;
}

}  // namespace

Advice advise(const Engine::State& engine, const std::vector<ComparedLayer>& layers,
              const LayerTrials* trials, double worst_db, double target_db) {
  constexpr double kBeyondDoubtDb = 35;
  std::optional<Adviser> adviser;
  if (trials != nullptr) adviser.emplace(engine, layers, *trials);
  if (worst_db >= target_db) {
    const std::string fact = fmt::format("every output reaches the target of {:g} dB", target_db);
    std::optional<Advice> advice =
        adviser && worst_db < kBeyondDoubtDb ? remove_outliers(*adviser) : std::nullopt;
    if (!advice) return {fmt::format("Nothing is needed: {}.", fact)};
    advice->text = fmt::format("Although {}, most of the error is cheap to remove. {}", fact, advice->text);
    return *advice;
  }
  if (adviser)
    if (std::optional<Advice> advice = reach_target(*adviser, worst_db, target_db)) return *advice;
  Advice advice{
      fmt::format("The worst output is under the target of {:g} dB, and no layer's INT8 can be taken "
                  "back to mend that.{}",
                  target_db, adviser ? adviser->limits() : "")};
  if (std::ranges::count(without_chains(engine.plan->layers), Precision::kFp16, &Layer::precision) > 0)
    advice.text += adviser ? " To rule out FP16, build with --float fp32." : " Build with --precision fp32.";
  return advice;
}

}  // namespace octavo
