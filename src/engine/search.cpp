#include "engine/search.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/arrays.h"
#include "base/text.h"
#include "engine/choose_floats.h"
#include "engine/describe.h"
#include "engine/layer_costs.h"
#include "engine/stopwatch.h"
#include "graph/patch.h"

namespace octavo {
namespace {

// Each layer is measured alone on as many samples as fit this time in all, but on no fewer than these.
constexpr std::chrono::duration<double> kSensitivityTime = std::chrono::seconds(20);
constexpr size_t kFewestBatches = 4;

std::string goal_text(const BuildOptions& options) {
  return options.metric ? fmt::format("the metric's target of {:g}", options.metric->target)
                        : fmt::format("--min-sqnr {:g}", *options.min_sqnr);
}

// The worst output's SQNR if its noise were two standard errors higher. Where a few samples hold most of the
// noise, other samples may well hold more.
double cautious_db(std::span<const Example> examples, std::span<const Batch> outputs) {
  const auto count = static_cast<double>(examples.size());
  Sqnrs sums = output_sqnrs(examples, outputs);
  std::map<std::string, double> squares;
  for (size_t i = 0; i < examples.size(); ++i) {
    for (const auto& [name, own] : output_sqnrs(examples.subspan(i, 1), outputs.subspan(i, 1))) {
      const Sqnr& all = sums.at(name);
      squares[name] += std::pow(own.noise - all.noise / count, 2);
    }
  }
  for (auto& [name, sum] : sums)
    if (std::isfinite(squares[name])) sum.noise += 2 * std::sqrt(squares[name]);
  return worst_db(sums);
}

struct Verdict {
  bool passes = false;
  double score = 0;  // On the samples that were held out.
  double worst = 0;  // The lower of that and, for an SQNR, a cautious score with calibration samples added.
};

class Search {
 public:
  Search(const Sensitivity& quantized, const Graph& model, const CalibrationData& data, const Target& target,
         const BuildOptions& options)
      : quantized_(quantized), data_(data), target_(target), options_(options) {
    for (size_t i = 0; i < quantized.layers().size(); ++i)
      if (!pinned_to_int8(quantized.layers()[i])) movable_.push_back(i);
    for (const auto& [name, format] : options.io_formats)
      if (format.dtype && is_8bit(*format.dtype)) coded_.insert(quantized.graph().find_value(name));
    alone_db_.resize(movable_.size());
    reasons_.resize(movable_.size());
    // A metric needs labels, or whatever else it looks up, only for the samples that are held out.
    std::vector<Batch> batches = data.held_out().batches;
    if (!options.metric)
      batches.insert(batches.end(), data.seen().batches.begin(), data.seen().batches.end());
    examples_ = make_examples(data.fitted(model), std::move(batches), target.cpu, options.metric.has_value());
  }

  Searched run() {
    const FloatChoice none(movable_.size(), false), all(movable_.size(), true);
    const Verdict before = judge(none);
    PrecisionSearch report{.own_metric = options_.metric.has_value(),
                           .target = options_.metric ? options_.metric->target : *options_.min_sqnr,
                           .score_before = before.score,
                           .score_after = before.score,
                           .samples = data_.held_out().samples};
    report.int8_mac_share_before =
        describe_plan(make_plan(graph_for(none), *target_.device, target_.options), {}).int8_mac_share;
    if (before.passes) return {graph_for(none), report};
    if (const Verdict best = judge(all); !best.passes) refuse_target(best);

    const LayerCosts costs = measure_costs(main_nodes(), graph_for(none), graph_for(all), data_.first(),
                                           target_, options_.observer);
    const double reduction = options_.metric ? 2 : std::pow(10, (report.target - before.worst) / 10);
    const FloatChoice choice =
        choose_floats(measure_candidates(costs), reduction, [&](const FloatChoice& trial) {
          progress(options_.observer, kTrying, std::ssize(verdicts_), 0);
          return judge(trial).passes;
        });
    progress(options_.observer, kTrying, std::ssize(verdicts_), std::ssize(verdicts_));

    report.score_after = verdicts_.at(choice).score;
    report.moved = moved_layers(choice, costs);
    Graph graph = graph_for(choice);
    if (costs.timed) time_both(graph_for(none), graph, report);
    return {std::move(graph), std::move(report)};
  }

 private:
  static constexpr const char* kTrying = "trying precisions";

  const QuantizedLayer& layer(size_t candidate) const { return quantized_.layers()[movable_[candidate]]; }

  bool pinned_to_int8(const QuantizedLayer& layer) const {
    const auto pinned = [&](NodeId id) {
      return quantized_.graph().node(id).notes.precision == Precision::kInt8;
    };
    return pinned(layer.main) || std::ranges::any_of(layer.readers, pinned);
  }

  Graph graph_for(const FloatChoice& choice) const {
    std::map<size_t, std::string> reasons;
    for (size_t i = 0; i < choice.size(); ++i)
      if (choice[i]) reasons[movable_[i]] = reasons_[i];
    return quantized_.mixed(reasons, coded_);
  }

  double own_score(const Metric& metric, const std::vector<Batch>& outputs) const {
    std::vector<JudgedSample> samples;
    samples.reserve(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i)
      samples.push_back({data_.held_out().indices[i], examples_[i].inputs, examples_[i].outputs, outputs[i]});
    return metric.score(samples);
  }

  // A few samples can be lucky ones, so an SQNR must also hold with calibration samples added to them.
  Verdict judge(const FloatChoice& choice) {
    const std::vector<Batch> outputs = run_trial(graph_for(choice), examples_, data_, target_);
    Verdict verdict;
    if (options_.metric) {
      verdict.score = verdict.worst = own_score(*options_.metric, outputs);
      verdict.passes = verdict.score >= options_.metric->target;
    } else {
      const size_t held = data_.held_out().batches.size();
      verdict.score = worst_db(output_sqnrs(std::span(examples_).first(held), outputs));
      // With all in float there is nothing left for caution to buy.
      const bool exhausted = std::ranges::count(choice, false) == 0;
      verdict.worst = std::min(verdict.score, exhausted ? worst_db(output_sqnrs(examples_, outputs))
                                                        : cautious_db(examples_, outputs));
      verdict.passes = verdict.worst >= *options_.min_sqnr;
    }
    detail(options_.observer, fmt::format("with {} layers moved to float, the score is {:.4g}",
                                          std::ranges::count(choice, true), verdict.worst));
    return verdicts_[choice] = verdict;
  }

  [[noreturn]] void refuse_target(const Verdict& best) const {
    const bool constrained = movable_.size() < quantized_.layers().size() || !coded_.empty();
    const bool halves = target_.options.float_type == Precision::kFp16 && target_.device->traits().fp16 &&
                        target_.device->traits().runnable;
    refuse(fmt::format("{} cannot be met even in float: with every layer{} in {}, {}", goal_text(options_),
                       constrained ? " that the constraints allow" : "", halves ? "fp16" : "fp32",
                       options_.metric ? fmt::format("it scores {:g}", best.worst)
                                       : fmt::format("the worst output has {:.1f} dB", best.worst)),
           fmt::format("lower the target{}{}", halves ? ", or pass --float fp32" : "",
                       constrained ? ", or drop an int8 --layer-precision or an 8-bit --io-format" : ""));
  }

  std::vector<std::vector<std::string>> main_nodes() const {
    std::vector<std::vector<std::string>> nodes;
    for (size_t i = 0; i < movable_.size(); ++i)
      nodes.push_back(quantized_.graph().node(layer(i).main).notes.origins);
    return nodes;
  }

  // Calibration samples, so that those held out stay a fair judge. A few samples often hold most of the
  // error, so if there is no time for all, those stay.
  std::vector<Example> examples_for_layers() const {
    const std::vector<LayerParts> nothing(quantized_.layers().size(), LayerParts::kNothing);
    const Graph unrounded = data_.fitted(quantized_.variant(nothing));
    const auto start = std::chrono::steady_clock::now();
    std::vector<Example> all = make_examples(unrounded, data_.seen().batches, target_.cpu);
    const double share = kSensitivityTime / ((std::chrono::steady_clock::now() - start) * movable_.size());
    const double fitting = std::max<double>(share * std::ssize(all), kFewestBatches);
    if (fitting >= std::ssize(all)) return all;

    const std::vector<Batch> outputs = run_trial(graph_for({}), all, data_, target_);
    const Sqnrs totals = output_sqnrs(all, outputs);
    std::multimap<double, size_t, std::greater<>> by_noise;
    for (size_t i = 0; i < all.size(); ++i) {
      Sqnrs own = output_sqnrs({&all[i], 1}, {&outputs[i], 1});
      for (auto& [name, sum] : own) sum.signal = totals.at(name).signal;
      by_noise.emplace(-worst_db(own), i);
    }
    std::vector<Example> worst;
    for (const auto& [noise, i] : by_noise)
      if (std::ssize(worst) + 1 <= fitting) worst.push_back(all[i]);
    return worst;
  }

  std::vector<FloatCandidate> measure_candidates(const LayerCosts& costs) {
    constexpr const char* kTask = "measuring layers";
    const std::vector<Example> examples = examples_for_layers();
    detail(options_.observer, fmt::format("each layer is measured alone on {} batches", examples.size()));
    std::vector<FloatCandidate> candidates;
    const Target in_fp32{target_.cpu, target_.cpu};
    for (size_t i = 0; i < movable_.size(); ++i) {
      progress(options_.observer, kTask, static_cast<int64_t>(i), std::ssize(movable_));
      const Sqnrs sums =
          output_sqnrs(examples, run_trial(quantized_.alone(movable_[i]), examples, data_, in_fp32));
      alone_db_[i] = worst_db(sums);
      FloatCandidate& candidate = candidates.emplace_back(costs.weighed[i]);
      for (const auto& [name, sum] : sums) candidate.noise.push_back(std::pow(10, -sum.db() / 10));
      const std::string figures =
          fmt::format("alone in INT8 it leaves {:.1f} dB{}", alone_db_[i],
                      costs.timed ? fmt::format(", and float takes {:+.2g} ms", costs.added[i]) : "");
      reasons_[i] = fmt::format("moved to float for {}: {}", goal_text(options_), figures);
      detail(options_.observer, quantized_.graph().node(layer(i).main).label() + ": " + figures);
    }
    progress(options_.observer, kTask, std::ssize(movable_), std::ssize(movable_));
    return candidates;
  }

  std::vector<MovedLayer> moved_layers(const FloatChoice& choice, const LayerCosts& costs) const {
    std::vector<MovedLayer> moved;
    for (size_t i = 0; i < choice.size(); ++i) {
      if (!choice[i]) continue;
      const Node& main = quantized_.graph().node(layer(i).main);
      Notes all = main.notes;
      for (const NodeId id : layer(i).readers) merge_notes(all, quantized_.graph().node(id).notes);
      moved.push_back({all.origins.empty() ? main.name : all.origins[0], all.origins, alone_db_[i]});
      if (costs.timed) moved.back().added_ms = costs.added[i];
    }
    std::ranges::stable_sort(moved, {}, &MovedLayer::alone_db);
    return moved;
  }

  void time_both(const Graph& before, const Graph& after, PrecisionSearch& report) const {
    constexpr int kLaps = 5;
    Stopwatch first(make_untuned(before, target_.device, target_.options), data_.first());
    Stopwatch second(make_untuned(after, target_.device, target_.options), data_.first());
    for (int i = 0; i < kLaps; ++i) {
      report.ms_before = std::min(first.lap(), report.ms_before.value_or(INFINITY));
      report.ms_after = std::min(second.lap(), report.ms_after.value_or(INFINITY));
    }
  }

  const Sensitivity& quantized_;
  const CalibrationData& data_;
  const Target& target_;
  const BuildOptions& options_;
  std::vector<size_t> movable_;       // The layers that are candidates.
  std::vector<double> alone_db_;      // By candidate.
  std::vector<std::string> reasons_;  // The same.
  std::set<ValueId> coded_;           // The inputs and outputs that the caller holds as codes.
  std::vector<Example> examples_;     // Those that were held out come first.
  std::map<FloatChoice, Verdict> verdicts_;
};

}  // namespace

bool wants_search(const BuildOptions& options) { return options.min_sqnr || options.metric; }

void check_search(const BuildOptions& options) {
  if (!wants_search(options)) return;
  if (options.min_sqnr && options.metric)
    refuse("the options have both a min_sqnr and a metric", "give one; a metric can compute an SQNR too");
  if (options.metric && !options.metric->score) refuse("the metric has no function", "set its `score`");
  if (!std::isfinite(options.metric ? options.metric->target : *options.min_sqnr))
    refuse(goal_text(options) + " is not a finite number",
           options.metric ? "give the lowest score that will do" : "give decibels, such as 25");
  if (!options.calibration)
    refuse(goal_text(options) + " needs samples to judge on", "pass --calib with typical inputs");
  if (options.precision && options.precision != Precision::kInt8)
    refuse(fmt::format("{} moves layers from INT8 to float, but --precision {} leaves none in INT8",
                       goal_text(options), name_of(*options.precision)),
           "drop one of the two");
}

Searched search_precisions(const Sensitivity& quantized, const Graph& model, const CalibrationData& data,
                           const Target& target, const BuildOptions& options) {
  if (data.held_out().batches.empty())
    refuse(fmt::format(
               "{} judges on samples that are kept out of calibration, and there are too few to hold any out",
               goal_text(options)),
           fmt::format("give --calib at least {} samples, and better 32 or more",
                       (CalibrationData::kHeldOutStride - 1) * data.batch_size() + 1));
  return Search(quantized, model, data, target, options).run();
}

}  // namespace octavo
