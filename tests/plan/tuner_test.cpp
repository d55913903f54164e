#include "plan/tuner.h"

#include <gtest/gtest.h>

#include "support/graphs.h"

namespace octavo::testing {
namespace {

// Three tactics with made-up costs. "quick" is the fastest alone, and "frugal" in the chain.
struct FakeDevice : Backend, Bench {
  const BackendTraits& traits() const override { return given; }
  bool packs_input(const Layer& /*layer*/) const override { return false; }
  Candidates candidates(const Layer& /*layer*/, const Bindings& /*typical*/) const override {
    return {{"slow", "quick", "frugal"}};
  }
  std::unique_ptr<Kernel> prepare(const Layer& /*layer*/, const std::string& /*tactic*/) override {
    return {};
  }
  std::shared_ptr<void> allocate(size_t /*bytes*/) override { return {}; }
  std::unique_ptr<Queue> make_queue() override { return {}; }

  std::vector<double> layer_times(const Tactics& tactics) override {
    ++runs;
    return {tactics[0] == "slow" ? 9 : tactics[0] == "quick" ? 1 : 1.1};
  }
  double total_time(const Tactics& tactics) override {
    return (tactics[0] == "frugal" ? 1 : 2) + jitter * (++chains % 2);
  }
  size_t workspace_bytes(size_t /*layer*/, const std::string& tactic) override {
    return tactic == "quick" ? 100 : 10;
  }

  double jitter = 0;
  int chains = 0;

  std::string tuned(std::optional<size_t> limit = {}) {
    GraphBuilder g;
    Plan plan = make_plan(g.finish({g.op("Relu", "relu", {g.input("x", {8})})}), *this, {});
    tune(plan, *this, *this, cache, limit, {});
    return plan.layers[0].tactic;
  }

  BackendTraits given;
  TimingCache cache;
  int runs = 0;
};

TEST(Tuner, TakesTheFastestAndTimesItOnlyOnceForEachDevice) {
  FakeDevice device;
  EXPECT_EQ(device.tuned(), "quick");
  const int runs = device.runs;
  EXPECT_EQ(device.tuned(), "quick");
  EXPECT_EQ(device.runs, runs);
  device.given.fingerprint = "another";
  device.tuned();
  EXPECT_GT(device.runs, runs);
}

TEST(Tuner, LetsTheChainDecideWhereKernelsOverlap) {
  FakeDevice device;
  device.given.overlaps_layers = true;
  EXPECT_EQ(device.tuned(), "frugal");
}

TEST(Tuner, IgnoresAGainInTheChainThatIsWithinItsNoise) {
  FakeDevice device;
  device.given.overlaps_layers = true;
  device.jitter = 1.5;
  EXPECT_EQ(device.tuned(), "quick");
}

TEST(Tuner, KeepsToTheWorkspaceLimitEvenAgainstTheCache) {
  FakeDevice device;
  EXPECT_EQ(device.tuned(), "quick");
  EXPECT_EQ(device.tuned(50), "frugal");
  EXPECT_THROW(device.tuned(5), InputError);
}

}  // namespace
}  // namespace octavo::testing
