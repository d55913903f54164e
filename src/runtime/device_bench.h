// Runs a plan on its device for the tuner.
#pragma once

#include "plan/tuner.h"
#include "runtime/runner.h"

namespace octavo {

// Nothing is prepared or allocated until a time is asked for: a full cache needs neither.
class DeviceBench : public Bench {
 public:
  // `inputs` gives what to time on.
  DeviceBench(const Plan& plan, std::shared_ptr<Backend> backend, std::function<Batch()> inputs);
  // For a plan that was made from the other's by moving layer i to places[i], or into a chain there. It
  // borrows the kernels of the layers that stayed, and must not outlive the other.
  DeviceBench(const Plan& plan, DeviceBench& other, std::span<const size_t> places);

  std::vector<double> layer_times(const Tactics& tactics) override;
  double total_time(const Tactics& tactics) override;
  size_t workspace_bytes(size_t index, const std::string& tactic) override;

 private:
  void use(const Tactics& tactics);

  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<Backend> backend_;
  std::function<Batch()> inputs_;
  std::shared_ptr<const Executable> executable_;
  Tactics tactics_;  // Those of `executable_`.
  std::optional<Runner> runner_;
};

Tactics tactics_in(const Plan& plan);
size_t workspace_at(const Layer& layer, const std::string& tactic, const Bindings& bindings,
                    Backend& backend);

// How much sooner the second ends than the first.
struct Lead {
  double ms, noise, first_ms;
};
Lead race(DeviceBench& first, const Tactics& first_tactics, DeviceBench& second,
          const Tactics& second_tactics);

}  // namespace octavo
