#include "plan/tuner.h"

#include <chrono>

#include "base/text.h"

namespace octavo {
namespace {

// How many of a problem's fastest are timed a second time, and how far behind they may be.
constexpr size_t kFinalists = 5;
constexpr double kFinalistMargin = 1.3;
// In the whole chain, a smaller gain than this is noise.
constexpr double kLeastGain = 0.001;
constexpr auto kChainBudget = std::chrono::seconds(12);

struct Problem {
  struct Entry {
    std::string tactic;
    double ms = INFINITY;
  };

  std::string key;
  std::vector<size_t> layers;
  std::vector<Entry> entries;

  const Entry& best() const { return *std::ranges::min_element(entries, {}, &Entry::ms); }
  void assign(Tactics& tactics, const std::string& tactic) const {
    for (const size_t layer : layers) tactics[layer] = tactic;
  }
};

std::vector<std::string> allowed_tactics(const Plan& plan, size_t index, const Backend& backend, Bench& bench,
                                         std::optional<size_t> limit) {
  std::vector<std::string> tactics = backend.candidates(plan.layers[index], plan.typical).tactics;
  if (!limit) return tactics;
  size_t least = SIZE_MAX;
  std::erase_if(tactics, [&](const std::string& tactic) {
    const size_t bytes = bench.workspace_bytes(index, tactic);
    least = std::min(least, bytes);
    return bytes > *limit;
  });
  if (tactics.empty()) {
    refuse(fmt::format("the layer {} needs {} bytes of scratch memory, and --workspace allows {}",
                       quote(plan.layers[index].name), least, *limit),
           "raise --workspace, or build for a smaller batch");
  }
  return tactics;
}

class Tuner {
 public:
  Tuner(std::vector<Problem>& problems, Tactics& tactics, Bench& bench, const Observer& observer)
      : problems_(problems), tactics_(tactics), bench_(bench), observer_(observer) {}

  // In round r every problem tries its r-th entry, so the chain runs only as often as the longest list.
  void time_layers(const char* task) {
    size_t rounds = 0;
    for (const Problem& problem : problems_) rounds = std::max(rounds, problem.entries.size());
    for (size_t round = 0; round < rounds; ++round) {
      progress(observer_, task, static_cast<int64_t>(round), static_cast<int64_t>(rounds));
      for (const Problem& problem : problems_)
        problem.assign(
            tactics_, round < problem.entries.size() ? problem.entries[round].tactic : problem.best().tactic);
      const std::vector<double> times = bench_.layer_times(tactics_);
      for (Problem& problem : problems_) {
        if (round >= problem.entries.size()) continue;
        double sum = 0;
        for (const size_t layer : problem.layers) sum += times[layer];
        problem.entries[round].ms = std::min(problem.entries[round].ms, sum);
      }
    }
    progress(observer_, task, static_cast<int64_t>(rounds), static_cast<int64_t>(rounds));
    keep_finalists();
  }

  // Where kernels overlap, a layer's tactic changes its neighbours' times as well.
  void time_chain() {
    const auto deadline = std::chrono::steady_clock::now() + kChainBudget;
    std::ranges::sort(problems_, std::greater<>(), [](const Problem& problem) { return problem.best().ms; });
    const auto count = static_cast<int64_t>(problems_.size());
    for (int64_t i = 0; i < count && std::chrono::steady_clock::now() < deadline; ++i) {
      progress(observer_, "confirming tactics", i, count);
      const Problem& problem = problems_[i];
      if (problem.entries.size() < 2) continue;
      // Two turns each, since the clock drifts as the chip warms.
      std::vector<double> totals(problem.entries.size());
      double noise = 0;
      for (size_t turn = 0; turn < 2 * totals.size(); ++turn) {
        const bool again = turn >= totals.size();
        const size_t entry = again ? 2 * totals.size() - 1 - turn : turn;
        problem.assign(tactics_, problem.entries[entry].tactic);
        const double ms = bench_.total_time(tactics_);
        if (again) noise = std::max(noise, std::abs(ms - totals[entry]));
        totals[entry] = again ? (totals[entry] + ms) / 2 : ms;
      }
      // A long chain varies by more than one layer's tactics differ. The layer's own times then stand.
      totals[0] -= std::max(totals[0] * kLeastGain, noise);
      problem.assign(tactics_, problem.entries[std::ranges::min_element(totals) - totals.begin()].tactic);
    }
    progress(observer_, "confirming tactics", count, count);
  }

 private:
  void keep_finalists() {
    for (Problem& problem : problems_) {
      std::ranges::stable_sort(problem.entries, {}, &Problem::Entry::ms);
      const double limit = problem.entries[0].ms * kFinalistMargin;
      problem.entries.resize(std::min(problem.entries.size(), kFinalists));
      std::erase_if(problem.entries, [&](const Problem::Entry& entry) { return entry.ms > limit; });
      problem.assign(tactics_, problem.entries[0].tactic);
    }
  }

  std::vector<Problem>& problems_;
  Tactics& tactics_;
  Bench& bench_;
  const Observer& observer_;
};

}  // namespace

void tune(Plan& plan, Backend& backend, Bench& bench, TimingCache& cache,
          std::optional<size_t> workspace_limit, const Observer& observer) {
  Tactics tactics(plan.layers.size());
  std::vector<Problem> problems;
  std::map<std::string, size_t> known;
  std::vector<Choice> choices;
  for (size_t i = 0; i < plan.layers.size(); ++i) {
    const Layer& layer = plan.layers[i];
    if (!needs_kernel(layer)) continue;
    std::vector<std::string> allowed = allowed_tactics(plan, i, backend, bench, workspace_limit);
    const std::string key = timing_key(layer, plan.typical, backend);
    if (const auto cached = cache.find(key);
        cached != cache.end() && std::ranges::count(allowed, cached->second) > 0)
      allowed = {cached->second};
    for (const std::string& tactic : allowed) choices.push_back({&layer, tactic});
    tactics[i] = allowed[0];
    if (allowed.size() == 1) continue;
    const auto [found, added] = known.emplace(key, problems.size());
    if (added) {
      problems.push_back({key});
      for (const std::string& tactic : allowed) problems.back().entries.push_back({tactic});
    }
    problems[found->second].layers.push_back(i);
  }

  if (!problems.empty()) {
    backend.compile(choices);
    Tuner tuner(problems, tactics, bench, observer);
    tuner.time_layers("timing tactics");
    tuner.time_layers("timing the fastest again");
    if (backend.traits().overlaps_layers) tuner.time_chain();
  }
  for (const Problem& problem : problems) cache[problem.key] = tactics[problem.layers[0]];
  for (size_t i = 0; i < plan.layers.size(); ++i) plan.layers[i].tactic = tactics[i];
}

}  // namespace octavo
