#include "runtime/device_bench.h"

#include "base/parallel.h"

namespace octavo {
namespace {

constexpr int kProfiles = 2;
// Enough whole runs to fill this time, within these counts.
constexpr double kTimingMs = 8;
constexpr int kFewestRuns = 7, kMostRuns = 41;

}  // namespace

DeviceBench::DeviceBench(const Plan& plan, std::shared_ptr<Backend> backend, std::function<Batch()> inputs)
    : plan_(std::make_shared<const Plan>(plan)), backend_(std::move(backend)), inputs_(std::move(inputs)) {}

DeviceBench::DeviceBench(const Plan& plan, DeviceBench& other, std::span<const size_t> places)
    : DeviceBench(plan, other.backend_, other.inputs_) {
  if (!other.executable_) other.use(tactics_in(*other.plan_));
  auto borrowed = std::make_shared<Executable>(
      Executable{backend_, plan_, {}, other.executable_->constants, other.executable_->bodies});
  borrowed->kernels.resize(plan.layers.size());
  borrowed->constants.resize(plan.storages.size());
  tactics_.resize(plan.layers.size());
  for (size_t i = 0; i < places.size(); ++i) {
    if (plan.layers[places[i]].main.index() != other.plan_->layers[i].main.index()) continue;
    borrowed->kernels[places[i]] = other.executable_->kernels[i];
    tactics_[places[i]] = other.tactics_[i];
  }
  executable_ = borrowed;
}

std::vector<double> DeviceBench::layer_times(const Tactics& tactics) {
  use(tactics);
  std::vector<double> least(plan_->layers.size(), INFINITY);
  runner_->launch();
  for (int i = 0; i < kProfiles; ++i)
    std::ranges::transform(least, runner_->profile(), least.begin(),
                           [](double a, double b) { return std::min(a, b); });
  return least;
}

double DeviceBench::total_time(const Tactics& tactics) {
  use(tactics);
  const double rough = runner_->time(2).back();
  std::vector<double> times =
      runner_->time(static_cast<int>(std::clamp<double>(kTimingMs / rough, kFewestRuns, kMostRuns)));
  std::ranges::sort(times);
  return times[times.size() / 2];
}

size_t DeviceBench::workspace_bytes(size_t index, const std::string& tactic) {
  return workspace_at(plan_->layers[index], tactic, plan_->typical, *backend_);
}

void DeviceBench::use(const Tactics& tactics) {
  if (runner_ && tactics == tactics_) return;
  if (!executable_) {
    executable_ = make_executable(backend_, plan_);
    tactics_ = tactics_in(*plan_);
  }
  std::vector<size_t> changed;
  for (size_t i = 0; i < tactics.size(); ++i)
    if (tactics[i] != tactics_[i]) changed.push_back(i);
  auto next = std::make_shared<Executable>(*executable_);
  parallel_for(changed.size(), backend_->traits().host_threads, [&](size_t turn) {
    const size_t i = changed[turn];
    next->kernels[i] = backend_->prepare(plan_->layers[i], tactics[i]);
  });
  if (runner_) {
    runner_->replace_kernels(next);
  } else {
    runner_.emplace(next).stage(inputs_());
    runner_->tolerate_made_up_inputs();
  }
  executable_ = next;
  tactics_ = tactics;
}

Tactics tactics_in(const Plan& plan) {
  Tactics tactics;
  tactics.reserve(plan.layers.size());
  for (const Layer& layer : plan.layers) tactics.push_back(layer.tactic);
  return tactics;
}

size_t workspace_at(const Layer& layer, const std::string& tactic, const Bindings& bindings,
                    Backend& backend) {
  std::vector<View> inputs, outputs;
  for (const Operand& operand : layer.inputs) inputs.push_back(view_of(operand, bindings));
  for (const Operand& operand : layer.outputs) outputs.push_back(view_of(operand, bindings));
  return backend.prepare(layer, tactic)->workspace_bytes(inputs, outputs);
}

Lead race(DeviceBench& first, const Tactics& first_tactics, DeviceBench& second,
          const Tactics& second_tactics) {
  // A chip that has idled runs at other clocks, and they drift as it warms: so one turn is dropped, and the
  // others are mirrored.
  second.total_time(second_tactics);
  const double first_ms = first.total_time(first_tactics);
  const double one = first_ms - second.total_time(second_tactics);
  const double second_ms = second.total_time(second_tactics);
  const double other = first.total_time(first_tactics) - second_ms;
  return {(one + other) / 2, std::abs(one - other) / 2, first_ms};
}

}  // namespace octavo
