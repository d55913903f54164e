#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "data/scratch_folder.h"
#include "engine/calibration_data.h"
#include "engine/choose_floats.h"
#include "engine/stopwatch.h"
#include "engine/tiny_model.h"
#include "octavo/octavo.h"
#include "onnx/reader.h"

namespace octavo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

double noise_left(const std::vector<FloatCandidate>& candidates, const FloatChoice& choice) {
  std::vector<double> totals(candidates[0].noise.size());
  for (size_t i = 0; i < candidates.size(); ++i)
    for (size_t output = 0; output < totals.size() && !choice[i]; ++output)
      totals[output] += candidates[i].noise[output];
  return std::ranges::max(totals);
}

// Where noise adds up exactly.
FloatChoice choose(const std::vector<FloatCandidate>& candidates, double allowed) {
  std::set<FloatChoice> tried;
  return choose_floats(candidates, noise_left(candidates, FloatChoice(candidates.size())) / allowed,
                       [&](const FloatChoice& choice) {
                         EXPECT_TRUE(tried.insert(choice).second);
                         return noise_left(candidates, choice) <= allowed;
                       });
}

TEST(ChooseFloats, TradesNoiseAgainstCost) {
  EXPECT_THAT(choose({{100, {10}}, {1, {6}}, {1, {6}}}, 11), ElementsAre(false, true, true));
  // The first gives the most for its cost, but far more than is needed.
  EXPECT_THAT(choose({{5, {100}}, {1, {2}}}, 101), ElementsAre(false, true));
  // The first is no help once the second has to go.
  EXPECT_THAT(choose({{1, {3}}, {50, {20}}}, 4), ElementsAre(false, true));
  EXPECT_THAT(choose({{1, {9, 0}}, {1, {1, 1}}, {1, {0, 9}}}, 2), ElementsAre(true, false, true));
}

TEST(ChooseFloats, TrialsOverruleTheEstimates) {
  const std::vector<FloatCandidate> candidates{{1, {9}}, {1, {5}}, {1, {0}}, {1, {2}}};
  EXPECT_THAT(choose_floats(candidates, 2, [](const FloatChoice& choice) -> bool { return choice[2]; }),
              ElementsAre(false, false, true, false));
}

TEST(ChooseFloats, MeetsRandomTargetsWithNoLayerToSpare) {
  std::mt19937 random(5);  // NOLINT(cert-msc51-cpp): the test should repeat.
  std::lognormal_distribution<double> spread(0, 2);
  for (int round = 0; round < 100; ++round) {
    std::vector<FloatCandidate> candidates(1 + round % 8);
    for (FloatCandidate& candidate : candidates)
      candidate = {spread(random), {spread(random), spread(random)}};
    const double allowed = noise_left(candidates, FloatChoice(candidates.size())) / (1.01 + spread(random));
    const FloatChoice choice = choose(candidates, allowed);
    EXPECT_LE(noise_left(candidates, choice), allowed);
    for (size_t i = 0; i < choice.size(); ++i) {
      FloatChoice fewer = choice;
      fewer[i] = false;
      EXPECT_EQ(noise_left(candidates, fewer) > allowed, choice[i]) << round;
    }
  }
}

TEST(Race, OnlyALossBeyondNoiseCounts) {
  const std::vector<double> steady(5, 2);
  EXPECT_TRUE(int8_is_slower({{3, 3.1, 9, 3, 3}, {2, 2, 8, 2.1, 2}}));
  EXPECT_FALSE(int8_is_slower({{1, 1, 1, 1, 1}, steady}));
  EXPECT_FALSE(int8_is_slower({{2.1, 2.1, 2.1, 2.1, 2.1}, steady}));
  EXPECT_FALSE(int8_is_slower({{9, 9, 9, 9, 1.5}, steady}));                     // The machine was busy.
  EXPECT_FALSE(int8_is_slower({steady, {3, 3, 1, 3, 3}}));                       // One lucky lap.
  EXPECT_FALSE(int8_is_slower({{3}, {2}}));                                      // Too few to tell.
  EXPECT_FALSE(int8_is_slower({std::vector(5, 0.009), std::vector(5, 0.003)}));  // Microseconds.
}

// Sample i is (i, a number from -1 to 1).
Batch numbered(int64_t count) {
  const Tensor x(DType::kFloat32, {count, 2});
  for (int64_t i = 0; i < count; ++i) {
    x.values<float>()[2 * i] = static_cast<float>(i);
    x.values<float>()[2 * i + 1] = std::sin(static_cast<float>(i));
  }
  return {{"x", x}};
}

int64_t number_of(const Batch& sample) { return std::lround(sample.at("x").values<float>()[0]); }

TEST(HeldOutSamples, AreBoundedSpreadAndNeverCalibratedOn) {
  const std::string bytes = tiny_model();
  const Graph graph = read_onnx({bytes}, "tiny", {}).graph;
  const Observer observer;
  const ScratchFolder folder;
  NpzWriter file(folder / "x.npz");  // Unlike batches in memory, a file tells its length.
  file.append(numbered(1000));
  file.commit();
  const auto source = open_data(folder / "x.npz");
  CalibrationData data(*source, graph, Profile{}, observer, /*holds_out=*/true);
  std::vector<int64_t> all;
  while (const std::optional<Batch> sample = data.next()) all.push_back(number_of(*sample));
  const KeptBatches& held = data.held_out();
  ASSERT_EQ(held.samples, 32);
  EXPECT_EQ(data.seen().samples, 32);
  EXPECT_GT(held.indices.back(), 900);
  for (size_t i = 0; i < held.batches.size(); ++i) EXPECT_EQ(number_of(held.batches[i]), held.indices[i]);
  all.insert(all.end(), held.indices.begin(), held.indices.end());
  std::ranges::sort(all);
  std::vector<int64_t> each(1000);
  std::iota(each.begin(), each.end(), 0);
  EXPECT_EQ(all, each);
}

BuildOptions judged_by(const Metric& metric) {
  BuildOptions options;
  options.device = "cpu";
  options.calibration = make_data({numbered(16)});
  options.metric = metric;
  return options;
}

// The largest error, negated, against labels that are looked up by index.
double closeness(const std::vector<JudgedSample>& samples) {
  double worst = 0;
  for (const JudgedSample& sample : samples) {
    EXPECT_EQ(number_of(sample.inputs), sample.index);
    const double label = static_cast<double>(sample.index) + std::sin(sample.index);
    EXPECT_NEAR(sample.expected.at("y").values<float>()[0], label, 1e-5);
    worst = std::max(worst, std::abs(sample.outputs.at("y").values<float>()[0] - label));
  }
  return -worst;
}

TEST(OwnMetric, DecidesWhatMovesAndIsSavedWithTheEngine) {
  const Description lax = build_from_bytes(tiny_model(), judged_by({closeness, -5})).describe();
  EXPECT_EQ(lax.int8_mac_share, 1);
  EXPECT_TRUE(lax.search.value_or(PrecisionSearch{}).own_metric);

  const ScratchFolder folder;
  build_from_bytes(tiny_model(), judged_by({closeness, -1e-4})).save(folder / "e");
  const Description strict = load(folder / "e", {.device = "cpu"}).describe();
  const PrecisionSearch search = strict.search.value_or(PrecisionSearch{});
  EXPECT_EQ(strict.int8_mac_share, 0);
  EXPECT_EQ(search.samples, 4);
  EXPECT_LT(search.score_before, -1e-4);
  EXPECT_GE(search.score_after, -1e-4);
  ASSERT_EQ(search.moved.size(), 1);
  EXPECT_EQ(search.moved[0].name, "product");
}

TEST(OwnMetric, WhatItThrowsReachesTheCaller) {
  struct Stop {};
  for (int calls : {1, 2}) {
    const auto impatient = [&](const std::vector<JudgedSample>&) { return --calls > 0 ? 0.0 : throw Stop(); };
    EXPECT_THROW(build_from_bytes(tiny_model(), judged_by({impatient, 1})), Stop);
  }
}

TEST(OwnMetric, BadOnesAreRefused) {
  const auto refused = [](const BuildOptions& options, const char* words) {
    EXPECT_THAT([&] { build_from_bytes(tiny_model(), options); },
                ThrowsMessage<InputError>(HasSubstr(words)));
  };
  refused(judged_by({closeness, 1}), "cannot be met even in float");
  refused(judged_by({[](const std::vector<JudgedSample>&) { return NAN; }, 0}), "scores nan");
  refused(judged_by({closeness, NAN}), "not a finite number");
  refused(judged_by({}), "no function");
  BuildOptions both = judged_by({closeness, -5});
  both.min_sqnr = 20;
  refused(both, "both");
}

}  // namespace
}  // namespace octavo
