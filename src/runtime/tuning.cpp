#include "runtime/tuning.h"

#include <numeric>

#include "base/text.h"
#include "plan/bodies.h"
#include "plan/lanes.h"
#include "plan/siblings.h"
#include "runtime/device_bench.h"
#include "runtime/fusion_trials.h"
#include "runtime/timing_inputs.h"

namespace octavo {
namespace {

// Lanes cost memory, so they must gain at least this share.
constexpr double kLeastLaneGain = 0.005;

void time_lanes(const Plan& plan, const std::shared_ptr<Backend>& backend, TimingCache& cache,
                const std::function<Batch()>& inputs, const Observer& observer) {
  const std::string key = lanes_key(plan, *backend);
  Plan branched = plan;
  if (cache.contains(key) || !assign_lanes(branched, backend->traits().lanes)) return;
  std::vector<size_t> places(plan.layers.size());
  std::iota(places.begin(), places.end(), 0);
  DeviceBench in_turn(plan, backend, inputs), overlapped(branched, in_turn, places);
  const Lead lead = race(in_turn, tactics_in(plan), overlapped, tactics_in(plan));
  const bool pays = lead.ms > std::max(lead.noise, lead.first_ms * kLeastLaneGain);
  cache[key] = pays ? kOverlapped : kInTurn;
  detail(observer,
         fmt::format("{} independent branches: {:.4f} ms side by side and {:.4f} ms in turn",
                     pays ? "overlap:" : "declined to overlap", lead.first_ms - lead.ms, lead.first_ms));
}

}  // namespace

void tune_plan(Plan& plan, const std::shared_ptr<Backend>& backend, TimingCache& cache, const Batch& sample,
               const PlanOptions& options, const Observer& observer) {
  try {
    std::map<std::string, Extents> shapes;
    for (const Port& port : plan.inputs) shapes[port.name] = evaluate(port.shape, plan.typical);
    bind_shapes(plan, shapes);
  } catch (const InputError& error) {
    return warn(observer, "the engine is not tuned, for want of a typical shape (give one with --shape): " +
                              error.cause());
  }
  edit_body_plans(plan, [&](Plan& body) { tune_plan(body, backend, cache, {}, options, observer); });
  Batch made;
  const auto inputs = [&] { return made.empty() ? made = timing_inputs(plan, plan.typical, sample) : made; };
  const auto tune_and_time = [&](Plan& variant, bool timed) {
    DeviceBench bench(variant, backend, inputs);
    tune(variant, *backend, bench, cache, options.workspace_limit, observer);
    return timed ? bench.layer_times(tactics_in(variant)) : std::vector<double>{};
  };
  std::vector<Fusion> fusions = find_fusions(plan, *backend);
  if (options.workspace_limit) drop_fusions_beyond(*options.workspace_limit, fusions, plan.typical, *backend);
  time_fusions(plan, fusions, backend, cache, inputs, options.workspace_limit, observer);
  apply_fusions(plan, fusions, cache);
  const std::vector<Siblings> sets = find_siblings(plan, *backend);
  decide_siblings(
      plan, sets, *backend, cache, [&](Plan& variant) { return tune_and_time(variant, true); }, observer);
  merge_siblings(plan, sets, cache, *backend);
  tune_and_time(plan, false);
  time_lanes(plan, backend, cache, inputs, observer);
  apply_lanes(plan, *backend, cache);
}

}  // namespace octavo
