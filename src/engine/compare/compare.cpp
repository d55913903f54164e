// One pass over the data scores the outputs and keeps a few samples. Trials on those then rank the layers.
#include "octavo/compare.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "base/batches.h"
#include "base/text.h"
#include "data/sources.h"
#include "engine/compare/advice.h"
#include "engine/compare/model.h"
#include "engine/compare/overflow.h"
#include "engine/compare/scores.h"
#include "rewrite/recurrences.h"

namespace octavo {
namespace {

// In multiply-adds. A core does about 3e10 of them a second in FP32.
constexpr double kTrialBudget = 1e12, kProbeBudget = 1e11;
constexpr int64_t kLeastSampleRuns = 2, kMostSampleRuns = 128;
constexpr size_t kMostKeptBytes = 256 << 20;
constexpr size_t kLeastBlamed = 6;

// Picks about so many of the runs, evenly if their number is known, since data is often sorted by class.
class Picker {
 public:
  Picker(int64_t wanted, int64_t all) : wanted_(wanted), stride_(std::max<int64_t>(all / wanted, 1)) {}

  bool picks(int64_t run) const { return run % stride_ == 0 && run / stride_ < wanted_; }

 private:
  int64_t wanted_, stride_;
};

bool has_lost_numbers(const PairedRun& run) {
  Sqnrs sums;
  add_sqnrs(sums, run.fp32, run.engine);
  return std::ranges::any_of(sums, [](const auto& entry) { return !std::isfinite(entry.second.noise); });
}

class Comparer {
 public:
  Comparer(const ModelReader& read, const Engine::State& engine, const Graph& stored, DataSource& data,
           const CompareOptions& options)
      : engine_(engine),
        options_(options),
        model_(read_float_model(read, engine.file.manifest, stored)),
        feed_(engine, model_.graph, data, /*keep_batches=*/options.reference != nullptr),
        scores_(model_.graph, options, feed_.samples()),
        sensitivity_(stored, std::move(model_.originals)),
        layers_(compared_layers(*engine.plan, sensitivity_)),
        overflow_(engine, sensitivity_.graph()),
        probes_(engine, feed_, sensitivity_, layers_, overflow_.watched()) {}

  Comparison compare() {
    result_.device = engine_.backend->traits().name;
    feed_.for_each([&](const PairedRun& run) { take(run); });
    scores_.finish(result_);
    progress(options_.observer, "comparing", result_.samples, result_.samples);
    probes_.finish();
    check_same_function(probes_.unrounded(), model_.exact, options_.observer);
    for (ComparedLayer& layer : layers_) {
      probes_.report(layer);
      layer.report.alone_db = kExactDb;
    }
    std::optional<LayerTrials> trials;
    if (quantized_count() > 0) rank_layers(trials.emplace(engine_, feed_, sensitivity_, std::move(kept_)));

    result_.histograms = probes_.histograms();
    result_.overflows = overflow_.find(probes_.peaks());
    double worst = kExactDb;
    for (const OutputComparison& output : result_.outputs) worst = std::min(worst, output.sqnr_db);
    result_.advice = result_.overflows.empty()
                         ? advise(engine_, layers_, trials ? &*trials : nullptr, worst, options_.target_db)
                         : overflow_.advise(probes_.peaks());
    for (ComparedLayer& layer : layers_) result_.layers.push_back(std::move(layer.report));
    return std::move(result_);
  }

 private:
  size_t quantized_count() const {
    return std::ranges::count_if(layers_, [](const ComparedLayer& layer) { return !layer.parts.empty(); });
  }

  // From what the first run takes.
  void plan_work(const PairedRun& run) {
    const double run_work = feed_.work(run.inputs);
    const int64_t all = divide_up(feed_.samples(), run.samples);
    const auto affordable = [&](double runs) {
      if (options_.layer_samples > 0) return divide_up(options_.layer_samples, run.samples);
      return std::max(static_cast<int64_t>(std::min<double>(runs, kMostSampleRuns)), kLeastSampleRuns);
    };
    const auto trials = static_cast<double>(quantized_count() + 2 * kLeastBlamed + kAdviceTrials);
    const size_t fitting = kMostKeptBytes / (batch_bytes(run.inputs) + batch_bytes(run.fp32) + 1);
    const auto room = static_cast<double>(fitting);
    if (quantized_count() > 0)
      keeper_.emplace(affordable(std::min(kTrialBudget / trials / run_work, room)), all);
    // One sample in a thousand may overflow, and without trials there is time to look at them all.
    if (quantized_count() > 0 || overflow_.watched().empty() || options_.layer_samples > 0)
      prober_.emplace(affordable(kProbeBudget / run_work), all);
  }

  void take(const PairedRun& run) {
    if (runs_ == 0) plan_work(run);
    scores_.add(run);
    if (!prober_ || prober_->picks(runs_) || has_lost_numbers(run)) {
      probes_.add(run);
      result_.probed_samples += run.samples;
    }
    if (keeper_ && keeper_->picks(runs_)) {
      kept_work_ += feed_.work(kept_.emplace_back(cloned(run.inputs)));
      result_.alone_samples += run.samples;
    }
    ++runs_;
    if (scores_.samples() != feed_.samples())
      progress(options_.observer, "comparing", scores_.samples(), feed_.samples());
  }

  // A trial also plans the graph and packs its weights.
  double trial_work() const {
    constexpr double kPerWeight = 300, kPerNode = 5e6;
    const auto weights = static_cast<double>(engine_.file.weights.bytes.size());
    return kept_work_ + kPerWeight * weights + kPerNode * sensitivity_.graph().node_count();
  }

  void rank_layers(const LayerTrials& trials) {
    const size_t count = quantized_count();
    const double spare = kTrialBudget / trial_work() - static_cast<double>(count) - kAdviceTrials;
    const size_t blamed = std::min(count, static_cast<size_t>(std::max<double>(spare / 2, kLeastBlamed)));
    size_t done = 0;
    const auto report_progress = [&] {
      progress(options_.observer, "trying layers", static_cast<int64_t>(++done),
               static_cast<int64_t>(count + blamed));
    };
    for (ComparedLayer& layer : layers_) {
      if (layer.parts.empty()) continue;
      layer.report.alone_db = trials.alone(layer, LayerParts::kAll);
      report_progress();
    }
    std::ranges::stable_sort(layers_, {}, [](const ComparedLayer& layer) {
      return std::pair(layer.report.alone_db, layer.parts.empty());
    });
    for (ComparedLayer& layer : std::span(layers_).first(blamed)) {
      layer.report.blame = find_blame(layer, trials, probes_, engine_.file.manifest.rescalings);
      report_progress();
    }
  }

  const Engine::State& engine_;
  const CompareOptions& options_;
  FloatModel model_;
  Feed feed_;
  Scores scores_;
  Sensitivity sensitivity_;
  std::vector<ComparedLayer> layers_;
  OverflowCheck overflow_;
  Probes probes_;

  std::optional<Picker> keeper_;  // Empty for none of the runs.
  std::optional<Picker> prober_;  // Empty for all.
  int64_t runs_ = 0;
  double kept_work_ = 0;
  std::vector<Batch> kept_;
  Comparison result_;
};

Comparison compare_model(const ModelReader& read, const Engine& engine, DataSource& data,
                         const CompareOptions& options) {
  if (!(std::abs(options.target_db) < kExactDb))
    refuse(fmt::format("--target cannot be {}", options.target_db), "give a ratio in dB, such as 25");
  if (options.layer_samples < 0)
    refuse(fmt::format("--layer-samples cannot be {}", options.layer_samples), "give a number of samples");
  warn_of_skipped_pictures(data, options.observer);
  Graph stored = stored_graph(engine.state().file);
  split_recurrences(stored);
  return Comparer(read, engine.state(), stored, data, options).compare();
}

}  // namespace

Comparison compare(const std::filesystem::path& model, const Engine& engine, DataSource& data,
                   const CompareOptions& options) {
  Paths sources;
  return compare_model([&](const ReadOptions& how) { return read_model_file(model, how, sources); }, engine,
                       data, options);
}

Comparison compare_from_bytes(std::string_view model, const Engine& engine, DataSource& data,
                              const CompareOptions& options) {
  return compare_model([&](const ReadOptions& how) { return read_onnx({model}, "<bytes>", how); }, engine,
                       data, options);
}

}  // namespace octavo
