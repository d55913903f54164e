#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cuda/backend.h"
#include "base/arrays.h"
#include "ops/evaluate.h"
#include "runtime/devices.h"
#include "runtime/runner.h"
#include "runtime/timing_inputs.h"
#include "support/graphs.h"

namespace octavo::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// Words from a table of 10 and, by way of `ids` again, kinds from a table of 4.
class Lookups : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "cuda" && !why_no_gpu(0).empty()) GTEST_SKIP() << why_no_gpu(0);
    GraphBuilder g;
    const ValueId ids = g.graph.add_input("ids", DType::kInt64, {Dim::symbol("tokens")});
    const ValueId kinds = g.op("Gather", "kind_of_word", {g.integers({0, 1, 2, 3, 0, 1, 2, 3, 0, 4}), ids});
    graph = g.finish({g.op("Add", "sum",
                           {g.op("Gather", "words", {g.floats({10, 16}), ids}),
                            g.op("Gather", "kinds", {g.floats({4, 16}), kinds})})});
    const auto backend = open_backend(GetParam(), 2);
    plan = std::make_shared<const Plan>(make_plan(graph, *backend, {}));
    runner.emplace(make_executable(backend, plan));
  }

  static Batch sentence(const Extents& ids) { return {{"ids", integer_tensor({std::ssize(ids)}, ids)}}; }

  void expect_exact(const Extents& ids) {
    EXPECT_EQ(sqnr_db(evaluate_graph(graph, sentence(ids)), runner->run(sentence(ids))), INFINITY);
  }

  Graph graph;
  std::shared_ptr<const Plan> plan;
  std::optional<Runner> runner;
};

TEST_P(Lookups, RefuseAnIndexBeyondTheTableAndGoOn) {
  for (const int64_t bad : {int64_t{10}, int64_t{-11}, int64_t{1} << 40, INT64_MIN}) {
    EXPECT_THAT(
        [&] {
          runner->run(sentence({1, bad, 2}));
        },
        ThrowsMessage<InputError>(AllOf(HasSubstr("the input 'ids' holds the index " + std::to_string(bad)),
                                        HasSubstr("10 entries"))));
    expect_exact({1, -10, 8});
  }
}

TEST_P(Lookups, NameTheInputBehindAComputedIndex) {
  EXPECT_THAT(
      [&] { runner->run(sentence({9})); },
      ThrowsMessage<InputError>(AllOf(HasSubstr("follows from the input 'ids'"), HasSubstr("4 entries"))));
}

// More lengths than a runner keeps schedules for, so that later ones take over earlier ones' recordings.
TEST_P(Lookups, FollowEveryLengthFromNone) {
  for (Extents ids; ids.size() < 80; ids.push_back(std::ssize(ids) % 9)) expect_exact(ids);
}

TEST_P(Lookups, AreTimedOnIndicesSpreadOverTheTable) {
  const Extents ids = to_integers(timing_inputs(*plan, {{"tokens", 200}}).at("ids"));
  EXPECT_EQ(std::ranges::min(ids), 0);
  EXPECT_EQ(std::ranges::max(ids), 9);
}

INSTANTIATE_TEST_SUITE_P(Devices, Lookups, ::testing::Values("cpu", "cuda"));

}  // namespace
}  // namespace octavo::testing
