#include "runtime/fusion_trials.h"

#include <chrono>

#include "base/text.h"
#include "runtime/device_bench.h"

namespace octavo {
namespace {

using Fusions = std::vector<const Fusion*>;

constexpr auto kConfirmingBudget = std::chrono::seconds(5);

// As many of those that `wanted` picks as can be fused at once.
Fusions disjoint(std::span<const Fusion> fusions, const std::function<bool(const Fusion&)>& wanted) {
  Fusions chosen;
  for (const Fusion& fusion : fusions)
    if ((chosen.empty() || fusion.first > chosen.back()->last) && wanted(fusion)) chosen.push_back(&fusion);
  return chosen;
}

class Trials {
 public:
  // `plan` is tuned.
  Trials(const Plan& plan, std::span<const Fusion> fusions, const std::shared_ptr<Backend>& backend,
         TimingCache& cache, const std::function<Batch()>& inputs, std::optional<size_t> workspace_limit)
      : plan_(plan),
        fusions_(fusions),
        backend_(*backend),
        cache_(cache),
        workspace_limit_(workspace_limit),
        apart_(plan, backend, inputs) {}

  // Returns whether there were any left to time.
  bool time_some() {
    const Fusions round = disjoint(fusions_, [&](const Fusion& fusion) { return !gain_of(fusion, cache_); });
    if (round.empty()) return false;
    Plan fused = plan_;
    const std::vector<size_t> places = fuse(fused, round);
    DeviceBench bench(fused, apart_, places);
    tune(fused, backend_, bench, cache_, workspace_limit_, {});
    const std::vector<double> before = apart_.layer_times(tactics_in(plan_));
    const std::vector<double> after = bench.layer_times(tactics_in(fused));
    std::map<std::string, std::pair<double, int>> sums;
    for (const Fusion* fusion : round) {
      auto& [gain, count] = sums[fusion->key];
      for (size_t i = fusion->first; i <= fusion->last; ++i) gain += before[i];
      gain -= after[places[fusion->first]];
      ++count;
      record_gain(*fusion, gain / count, cache_);
      tactics_[fusion->key] = fused.layers[places[fusion->first]].tactic;
    }
    return true;
  }

  // A kernel that is timed by itself neither overlaps its neighbours nor lends them its share of the power.
  // So the time of the whole network corrects each winner's gain, which may let another win.
  bool confirm_one() {
    const Fusions best = best_fusions(fusions_, cache_);
    const auto open =
        std::ranges::find_if(best, [&](const Fusion* one) { return tactics_.contains(one->key); });
    if (open == best.end()) return false;
    const Fusion& fusion = **open;
    const Fusions like = disjoint(fusions_, [&](const Fusion& other) { return other.key == fusion.key; });
    Plan fused = plan_;
    const std::vector<size_t> places = fuse(fused, like);
    for (const Fusion* one : like) fused.layers[places[one->first]].tactic = tactics_.at(fusion.key);
    DeviceBench bench(fused, apart_, places);
    const Lead lead = race(apart_, tactics_in(plan_), bench, tactics_in(fused));
    const auto count = static_cast<double>(like.size());
    const double alone = gain_of(fusion, cache_).value_or(0) * count;
    record_gain(fusion, std::clamp(alone, lead.ms - lead.noise, lead.ms + lead.noise) / count, cache_);
    tactics_.erase(fusion.key);
    return true;
  }

 private:
  const Plan& plan_;
  std::span<const Fusion> fusions_;
  Backend& backend_;
  TimingCache& cache_;
  std::optional<size_t> workspace_limit_;
  DeviceBench apart_;
  std::map<std::string, std::string> tactics_;  // By key, of those that are timed but not yet confirmed.
};

void compile_candidates(std::span<const Fusion> fusions, const Bindings& typical, Backend& backend,
                        const TimingCache& cache) {
  std::vector<Choice> choices;
  for (const Fusion& fusion : fusions)
    if (!gain_of(fusion, cache))
      for (const std::string& tactic : backend.candidates(fusion.layer, typical).tactics)
        choices.push_back({&fusion.layer, tactic});
  backend.compile(choices);
}

void tell_gains(std::span<const Fusion> fusions, const TimingCache& cache, const Observer& observer) {
  const Fusions best = best_fusions(fusions, cache);
  for (const Fusion& fusion : fusions) {
    const double gain = gain_of(fusion, cache).value_or(0);
    const bool chosen = std::ranges::binary_search(best, &fusion);
    detail(observer, fmt::format("{} the chain {}: it {} {:.4f} ms{}", chosen ? "fuse:" : "declined to fuse",
                                 quote(fusion.layer.name), gain < 0 ? "loses" : "saves", std::abs(gain),
                                 chosen || gain <= 0 ? "" : ", and others that share its layers save more"));
  }
}

}  // namespace

void drop_fusions_beyond(size_t workspace_limit, std::vector<Fusion>& fusions, const Bindings& typical,
                         Backend& backend) {
  compile_candidates(fusions, typical, backend, {});
  std::erase_if(fusions, [&](const Fusion& fusion) {
    const auto fits = [&](const std::string& tactic) {
      return workspace_at(fusion.layer, tactic, typical, backend) <= workspace_limit;
    };
    return std::ranges::none_of(backend.candidates(fusion.layer, typical).tactics, fits);
  });
}

void time_fusions(Plan plan, std::span<const Fusion> fusions, const std::shared_ptr<Backend>& backend,
                  TimingCache& cache, const std::function<Batch()>& inputs,
                  std::optional<size_t> workspace_limit, const Observer& observer) {
  const auto count_timed = [&] {
    return std::ranges::count_if(fusions, [&](const Fusion& one) { return gain_of(one, cache).has_value(); });
  };
  if (count_timed() == std::ssize(fusions)) return;
  {
    DeviceBench bench(plan, backend, inputs);
    tune(plan, *backend, bench, cache, workspace_limit, observer);
  }
  compile_candidates(fusions, plan.typical, *backend, cache);
  Trials trials(plan, fusions, backend, cache, inputs, workspace_limit);
  for (bool more = true; more; more = trials.time_some())
    progress(observer, "timing fusions", count_timed(), std::ssize(fusions));
  const auto deadline = std::chrono::steady_clock::now() + kConfirmingBudget;
  for (bool more = backend->traits().overlaps_layers; more && std::chrono::steady_clock::now() < deadline;)
    more = trials.confirm_one();
  tell_gains(fusions, cache, observer);
}

}  // namespace octavo
