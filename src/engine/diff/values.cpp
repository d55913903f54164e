#include "engine/diff/values.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "base/batches.h"
#include "base/text.h"
#include "engine/compare/probes.h"
#include "graph/found.h"
#include "octavo/error.h"
#include "plan/chain.h"
#include "quantize/model_units.h"

namespace octavo {
namespace {

constexpr size_t kMostHeldBytes = 64 << 20;
constexpr double kMostProbedWork = 1e11;  // As Feed::work() counts.
// Floats that were summed in another order agree better than this.
constexpr double kRoundOffDb = 100;

struct Gap {
  Sqnr sum;
  double max_abs = 0;
  bool comparable = true;

  // `shape` is that of `a` in its graph.
  void add(const Tensor& a, const Tensor& b, const Shape& shape) {
    comparable = comparable && (a.shape() == b.shape() || (a.rank() == b.rank() && is_from_data(shape)));
    if (!comparable) return;
    sum.resized += a.shape() != b.shape() ? 1 : 0;
    const Tensor a_floats = padded_like(a, b), b_floats = padded_like(b, a);
    sum.add(a_floats, b_floats);
    const std::span<const float> xs = a_floats.values<float>(), ys = b_floats.values<float>();
    for (size_t i = 0; i < xs.size(); ++i) {
      if (std::isfinite(xs[i]) && std::isfinite(ys[i])) {
        max_abs = std::max(max_abs, std::abs(double{xs[i]} - ys[i]));
      } else if (xs[i] != ys[i] && !(std::isnan(xs[i]) && std::isnan(ys[i]))) {
        sum.noise = INFINITY;  // Sqnr overlooks what only A has lost.
      }
    }
  }
};

// A layer's result in both graphs. An export holds rescaled tensors without knowing it, so the two are
// compared both as they are and in the model's units, and the nearer counts.
struct Probe {
  std::string layer;
  ValueId result, a, b;
  Gap raw, in_model_units;

  const Gap& gap() const { return raw.sum.db() >= in_model_units.sum.db() ? raw : in_model_units; }
};

// What the layer stores: the rounded values, if nothing reads any others.
ValueId as_stored(const Graph& graph, ValueId id) {
  const Node* quantize = graph.only_reader(id);
  if (quantize == nullptr || !quantize->is("QuantizeLinear")) return id;
  for (const NodeId reader : graph.value(quantize->output()).readers)
    if (graph.node(reader).is("DequantizeLinear")) return graph.node(reader).output();
  return id;
}

// With their layers' names, in order. A chain's links count as layers.
std::vector<std::pair<ValueId, std::string>> layer_results(const Side& side) {
  std::vector<std::pair<ValueId, std::string>> results;
  std::set<ValueId> listed;
  for (const Layer* layer : without_chains(side.state().plan->layers))
    if (const std::string kind = kind_of(*layer); kind != "view" && kind != "reformat")
      for (const ValueId id : results_of(side.graph, *layer))
        if (listed.insert(id).second) results.emplace_back(id, layer->name);
  return results;
}

std::vector<Probe> common_results(const Match& match) {
  const Graph &a = match.a.side->graph, &b = match.b.side->graph;
  const auto a_results = layer_results(*match.a.side);
  std::set<ValueId> in_b;
  std::map<int, std::vector<ValueId>> a_groups, b_groups;
  for (const auto& [id, layer] : a_results) a_groups[Match::group_writing(match.a, id)].push_back(id);
  for (const auto& [id, layer] : layer_results(*match.b.side)) {
    in_b.insert(id);
    b_groups[Match::group_writing(match.b, id)].push_back(id);
  }
  const auto counterpart = [&](ValueId id) {
    const NodeId node = a.value(id).producer, partner = match.a.partners[node];
    const size_t place = std::ranges::find(a.node(node).outputs, id) - a.node(node).outputs.begin();
    if (partner != kNone && place < b.node(partner).outputs.size() &&
        in_b.contains(b.node(partner).outputs[place]))
      return b.node(partner).outputs[place];
    const ValueId named = b.find_value(a.value(id).name);
    if (named != kNone && in_b.contains(unrounded(b, named))) return unrounded(b, named);
    // A quantizer may have dropped the last node, such as a Relu that the rounding implies.
    const int group = Match::group_writing(match.a, id);
    return group != kNone && a_groups[group].size() == 1 && b_groups[group].size() == 1 ? b_groups[group][0]
                                                                                        : kNone;
  };
  std::vector<Probe> probes;
  for (const auto& [id, layer] : a_results)
    if (const ValueId other = counterpart(id); other != kNone)
      probes.push_back({layer, id, as_stored(a, id), as_stored(b, other)});
  return probes;
}

// One engine, where it can run, and its graph with the probed tensors as further outputs.
struct Subject {
  Subject(const Side& own, const DiffOptions& options, DiffNotes& notes)
      : side(own), engine(own.runnable() ? own.engine : on_cpu(own, options.threads)) {
    if (!own.runnable())
      notes.push_back(fmt::format("{} ran on the CPU for the data, with FP32 where {} has FP16.", own.label,
                                  own.description.device));
  }

  Tensor in_model_units(const Tensor& values, ValueId id) const {
    return octavo::in_model_units(side.graph, id, side.state().file.manifest.rescalings, values);
  }

  const Side& side;
  Engine engine;
  std::vector<ValueId> probed;
  std::optional<Runner> prober;
};

// A feed cannot be paused, so A runs ahead on a bounded number of samples, and B then catches up.
class ValueComparer {
 public:
  ValueComparer(Match& match, const DiffOptions& options, DiffNotes& notes)
      : match_(match),
        options_(options),
        notes_(notes),
        a_(*match.a.side, options, notes),
        b_(*match.b.side, options, notes),
        probes_(common_results(match)) {
    for (const Probe& probe : probes_) {
      a_.probed.push_back(probe.a);
      b_.probed.push_back(probe.b);
    }
  }

  std::optional<ValueDiff> compare() {
    Feed feed(a_.engine.state(), a_.side.graph, *options_.data, /*keep_batches=*/false);
    a_.prober.emplace(make_probed(a_.engine.state(), feed, a_.side.graph, a_.probed));
    feed.for_each([&](const PairedRun& run) {
      if (!failure_.empty()) return;
      held_.push_back({.inputs = cloned(run.inputs), .engine = cloned(run.engine), .samples = run.samples});
      held_bytes_ += batch_bytes(run.inputs) + batch_bytes(run.engine);
      if (held_bytes_ > kMostHeldBytes) catch_up(feed);
    });
    catch_up(feed);
    progress(options_.observer, "comparing", result_.samples, result_.samples);
    if (!failure_.empty()) {
      notes_.push_back(fmt::format("No values were compared, since B cannot run A's data: {}.", failure_));
      return {};
    }
    if (result_.samples == 0) refuse("the data has no samples", "pass data with at least one");
    report_outputs();
    report_layers();
    return std::move(result_);
  }

 private:
  void catch_up(const Feed& a_feed) {
    if (held_.empty()) return;
    const bool single = held_[0].inputs.size() == 1 && b_.side.graph.inputs().size() == 1;
    std::vector<Batch> batches;
    for (const PairedRun& run : held_)
      batches.push_back(single ? Batch{{"", run.inputs.begin()->second}} : run.inputs);
    const std::shared_ptr<DataSource> data = make_data(std::move(batches));
    try {
      Feed feed(b_.engine.state(), b_.side.graph, *data, /*keep_batches=*/false);
      if (!b_.prober) b_.prober.emplace(make_probed(b_.engine.state(), feed, b_.side.graph, b_.probed));
      size_t next = 0;
      feed.for_each([&](const PairedRun& run) {
        if (next < held_.size()) take(held_[next], run, a_feed);
        ++next;
      });
      if (next != held_.size())
        refuse("its samples depend on their batch, which is not A's", "build both with one batch size");
    } catch (const InputError& error) {
      failure_ = error.cause();
    }
    held_.clear();
    held_bytes_ = 0;
  }

  void take(const PairedRun& a, const PairedRun& b, const Feed& a_feed) {
    const double noise_before = output_noise();
    const Graph& graph = a_.side.graph;
    for (const auto& [name, output] : a.engine)
      if (b.engine.contains(name))
        outputs_[name].add(output, b.engine.at(name), graph.value(graph.find_value(name)).shape);
    // A rare input may be the only one that shows a difference.
    const bool first_to_differ = noise_before == 0 && output_noise() != 0;
    if (probed_work_ < kMostProbedWork || first_to_differ) {
      probed_work_ += a_feed.work(a.inputs);
      result_.probed_samples += a.samples;
      probe(a.inputs, b.inputs);
    }
    result_.samples += a.samples;
    if (result_.samples != a_feed.samples())
      progress(options_.observer, "comparing", result_.samples, a_feed.samples());
  }

  double output_noise() const {
    double noise = 0;
    for (const auto& [name, gap] : outputs_) noise += gap.sum.noise;
    return noise;
  }

  void probe(const Batch& a_inputs, const Batch& b_inputs) {
    const Batch a = a_.prober->run(a_inputs), b = b_.prober->run(b_inputs);
    for (Probe& probe : probes_) {
      const Tensor &in_a = a.at(a_.side.graph.value(probe.a).name),
                   &in_b = b.at(b_.side.graph.value(probe.b).name);
      const Shape& shape = a_.side.graph.value(probe.a).shape;
      probe.raw.add(in_a, in_b, shape);
      probe.in_model_units.add(a_.in_model_units(in_a, probe.a), b_.in_model_units(in_b, probe.b), shape);
    }
  }

  void report_outputs() {
    for (const TensorInfo& output : a_.side.description.outputs) {
      const auto found = outputs_.find(output.name);
      if (found != outputs_.end() && found->second.comparable) {
        result_.outputs.push_back({"", output.name, found->second.sum.db(), found->second.max_abs});
        if (const int64_t runs = found->second.sum.resized; runs > 0)
          notes_.push_back(fmt::format(
              "Runs in which {} has another size in B: {}. What only one has counts as a difference.",
              quote(output.name), runs));
      } else {
        notes_.push_back(fmt::format("B has no output {} of the same shape.", quote(output.name)));
      }
    }
  }

  void report_layers() {
    const Graph& graph = a_.side.graph;
    std::map<ValueId, double> measured;
    for (const Probe& probe : probes_) {
      if (!probe.raw.comparable) continue;
      const Gap& gap = probe.gap();
      result_.layers.push_back({probe.layer, graph.value(probe.result).name, gap.sum.db(), gap.max_abs});
      measured[probe.result] = gap.sum.db();
    }
    charge_groups(measured);
    const bool outputs_differ = output_noise() != 0;
    for (const double limit : {kRoundOffDb, outputs_differ ? kExactDb : kRoundOffDb}) {
      const auto first = std::ranges::find_if(result_.layers,
                                              [&](const TensorDiff& layer) { return layer.sqnr_db < limit; });
      if (!result_.first && first != result_.layers.end()) result_.first = *first;
    }
  }

  // A layer adds what its result has beyond the worst of the results that it was computed from.
  void charge_groups(const std::map<ValueId, double>& measured) {
    const auto power = [](double db) { return db >= kExactDb ? 0 : std::pow(10, -db / 10); };
    const auto lower = [](std::optional<double>& db, double to) { db = std::min(db.value_or(kExactDb), to); };
    const Graph& graph = a_.side.graph;
    std::vector<double> levels(graph.value_count(), kExactDb);
    for (const NodeId node : graph.order()) {
      double before = kExactDb;
      for (const ValueId id : graph.node(node).inputs)
        if (id != kNone) before = std::min(before, levels[id]);
      for (const ValueId id : graph.node(node).outputs) {
        const auto found = measured.find(id);
        levels[id] = found == measured.end() ? before : found->second;
        const int group = found == measured.end() ? kNone : Match::group_writing(match_.a, id);
        if (group == kNone) continue;
        const double added = power(levels[id]) - power(before);
        lower(match_.groups[group].sqnr_db, levels[id]);
        lower(match_.groups[group].added_db, added > 0 ? -10 * std::log10(added) : kExactDb);
      }
    }
  }

  Match& match_;
  const DiffOptions& options_;
  DiffNotes& notes_;
  Subject a_, b_;
  std::vector<Probe> probes_;
  std::map<std::string, Gap> outputs_;
  std::vector<PairedRun> held_;
  size_t held_bytes_ = 0;
  double probed_work_ = 0;
  std::string failure_;
  ValueDiff result_;
};

}  // namespace

std::optional<ValueDiff> compare_values(Match& match, const DiffOptions& options, DiffNotes& notes) {
  return ValueComparer(match, options, notes).compare();
}

}  // namespace octavo
