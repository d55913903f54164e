#include "runtime/tuning.h"

#include <cstring>
#include <random>

#include "base/parallel.h"
#include "base/text.h"
#include "plan/siblings.h"
#include "plan/tuner.h"
#include "runtime/faults.h"
#include "runtime/runner.h"

namespace octavo {
namespace {

constexpr int kProfiles = 2;
// Enough whole runs to fill this time, within these counts.
constexpr double kTimingMs = 8;
constexpr int kFewestRuns = 7, kMostRuns = 41;

// Nothing is prepared or allocated until a time is asked for: a full cache needs neither.
class DeviceBench : public Bench {
 public:
  DeviceBench(const Plan& plan, std::shared_ptr<Backend> backend, const Batch& sample)
      : plan_(std::make_shared<const Plan>(plan)), backend_(std::move(backend)), sample_(sample) {}

  std::vector<double> layer_times(const Tactics& tactics) override {
    use(tactics);
    std::vector<double> least(plan_->layers.size(), INFINITY);
    runner_->launch();
    for (int i = 0; i < kProfiles; ++i)
      std::ranges::transform(least, runner_->profile(), least.begin(),
                             [](double a, double b) { return std::min(a, b); });
    return least;
  }

  double total_time(const Tactics& tactics) override {
    use(tactics);
    const double rough = runner_->time(2).back();
    std::vector<double> times =
        runner_->time(static_cast<int>(std::clamp<double>(kTimingMs / rough, kFewestRuns, kMostRuns)));
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  size_t workspace_bytes(size_t index, const std::string& tactic) override {
    const Layer& layer = plan_->layers[index];
    std::vector<View> inputs, outputs;
    for (const Operand& operand : layer.inputs) inputs.push_back(view_of(operand, plan_->typical));
    for (const Operand& operand : layer.outputs) outputs.push_back(view_of(operand, plan_->typical));
    return backend_->prepare(layer, tactic)->workspace_bytes(inputs, outputs);
  }

 private:
  void use(const Tactics& tactics) {
    if (!runner_) {
      executable_ = make_executable(backend_, plan_);
      for (const Layer& layer : plan_->layers) tactics_.push_back(layer.tactic);
      runner_.emplace(executable_);
      runner_->stage(timing_inputs(*plan_, plan_->typical, sample_));
    }
    std::vector<size_t> changed;
    for (size_t i = 0; i < tactics.size(); ++i)
      if (tactics[i] != tactics_[i]) changed.push_back(i);
    auto next = std::make_shared<Executable>(*executable_);
    parallel_for(changed.size(), backend_->traits().host_threads, [&](size_t turn) {
      const size_t i = changed[turn];
      next->kernels[i] = backend_->prepare(plan_->layers[i], tactics[i]);
    });
    runner_->replace_kernels(next);
    executable_ = next;
    tactics_ = tactics;
  }

  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<Backend> backend_;
  const Batch& sample_;
  std::shared_ptr<const Executable> executable_;
  Tactics tactics_;
  std::optional<Runner> runner_;
};

void repeat_into(const Tensor& tensor, const Tensor& pattern) {
  auto* to = static_cast<char*>(tensor.data());
  for (size_t at = 0; at < tensor.bytes(); at += pattern.bytes())
    std::memcpy(to + at, pattern.data(), std::min(pattern.bytes(), tensor.bytes() - at));
}

// Integers are ones, which suit a mask, unless they index a table.
Tensor random_pattern(const Port& port, std::optional<int64_t> index_bound) {
  // A prime, so that no two rows or channels come out alike.
  constexpr int64_t kLength = 262139;
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): timings should repeat.
  if (index_bound > 0) {
    Extents indices(kLength);
    for (int64_t& index : indices) index = static_cast<int64_t>(random() % *index_bound);
    return integer_tensor({kLength}, indices, port.dtype);
  }
  if (!is_float(port.dtype) && !is_8bit(port.dtype)) return integer_tensor({1}, {1}, port.dtype);
  std::normal_distribution<float> normal(port.dtype == DType::kUInt8 ? 128 : 0, is_8bit(port.dtype) ? 40 : 1);
  const Tensor values(DType::kFloat32, {kLength});
  for (float& value : values.values<float>()) value = normal(random);
  return cast(values, port.dtype);
}

}  // namespace

Batch timing_inputs(const Plan& plan, const Bindings& bindings, const Batch& sample) {
  Batch inputs;
  for (const Port& port : plan.inputs) {
    const Tensor& tensor = inputs[port.name] = Tensor(port.dtype, evaluate(port.shape, bindings));
    const auto found = sample.find(port.name);
    const Tensor given = found == sample.end() ? Tensor{} : found->second;
    const bool fits = given.size() > 0 && given.dtype() == port.dtype && given.rank() == tensor.rank() &&
                      (tensor.rank() == 0 || std::equal(given.shape().begin() + 1, given.shape().end(),
                                                        tensor.shape().begin() + 1));
    const auto index = static_cast<int>(&port - plan.inputs.data());
    repeat_into(tensor, fits ? given : random_pattern(port, index_bound(plan, index, bindings)));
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
  const auto tune_and_time = [&](Plan& variant, bool timed) {
    DeviceBench bench(variant, backend, sample);
    tune(variant, *backend, bench, cache, options.workspace_limit, observer);
    Tactics tactics;
    for (const Layer& layer : variant.layers) tactics.push_back(layer.tactic);
    return timed ? bench.layer_times(tactics) : std::vector<double>{};
  };
  const std::vector<Siblings> sets = find_siblings(plan, *backend);
  decide_siblings(
      plan, sets, *backend, cache, [&](Plan& variant) { return tune_and_time(variant, true); }, observer);
  merge_siblings(plan, sets, cache, *backend);
  tune_and_time(plan, false);
}

}  // namespace octavo
