#include "runtime/tuning.h"

#include <cstring>
#include <numeric>
#include <random>

#include "base/text.h"
#include "plan/bodies.h"
#include "plan/lanes.h"
#include "plan/siblings.h"
#include "plan/stages.h"
#include "runtime/device_bench.h"
#include "runtime/faults.h"
#include "runtime/fusion_trials.h"

namespace octavo {
namespace {

// Lanes cost memory, so they must gain at least this share.
constexpr double kLeastLaneGain = 0.005;

void repeat_into(const Tensor& tensor, const Tensor& pattern) {
  auto* to = static_cast<char*>(tensor.data());
  for (size_t at = 0; at < tensor.bytes(); at += pattern.bytes())
    std::memcpy(to + at, pattern.data(), std::min(pattern.bytes(), tensor.bytes() - at));
}

// Integers are ones, which suit a mask, unless they index a table.
Tensor random_pattern(const Port& port, int64_t size, std::optional<int64_t> index_bound) {
  // A prime, so that no two rows or channels come out alike.
  constexpr int64_t kLongest = 262139;
  const int64_t length = std::min(size, kLongest);
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): timings should repeat.
  if (index_bound > 0) {
    Extents indices(length);
    for (int64_t& index : indices) index = static_cast<int64_t>(random() % *index_bound);
    return integer_tensor({length}, indices, port.dtype);
  }
  if (!is_float(port.dtype) && !is_8bit(port.dtype)) return integer_tensor({1}, {1}, port.dtype);
  std::normal_distribution<float> normal(port.dtype == DType::kUInt8 ? 128 : 0, is_8bit(port.dtype) ? 40 : 1);
  const Tensor values(DType::kFloat32, {length});
  for (float& value : values.values<float>()) value = normal(random);
  return cast(values, port.dtype);
}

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

Batch timing_inputs(const Plan& plan, const Bindings& given, const Batch& sample) {
  const Bindings bindings = with_typical_found_sizes(plan, given);
  Batch inputs;
  const std::vector<std::optional<int64_t>> bounds = index_bounds(plan, bindings);
  for (const Port& port : plan.inputs) {
    const Tensor& tensor = inputs[port.name] = Tensor(port.dtype, evaluate(port.shape, bindings));
    const auto found = sample.find(port.name);
    const Tensor given = found == sample.end() ? Tensor{} : found->second;
    const bool fits = given.size() > 0 && given.dtype() == port.dtype && given.rank() == tensor.rank() &&
                      (tensor.rank() == 0 || std::equal(given.shape().begin() + 1, given.shape().end(),
                                                        tensor.shape().begin() + 1));
    repeat_into(tensor,
                fits ? given : random_pattern(port, tensor.size(), bounds[&port - plan.inputs.data()]));
  }
  return inputs;
}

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
