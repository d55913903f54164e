#include <gmock/gmock.h>

#include <cmath>

#include "engine/compare/layers.h"
#include "engine/tiny_model.h"
#include "octavo/octavo.h"
#include "plan/fusion.h"
#include "quantize/sqnr.h"
#include "rewrite/rewrite.h"
#include "support/graphs.h"
#include "support/reference_backend.h"

namespace octavo {
namespace {

// The same sample again and again, in one buffer, without saying how often.
class Repeats : public DataSource {
 public:
  Repeats(const std::vector<float>& sample, int count)
      : batch_{{"x", float_tensor({1, 2}, sample)}}, left_(count) {}

  std::optional<Batch> next() override { return left_-- > 0 ? std::optional(batch_) : std::nullopt; }

 private:
  Batch batch_;
  int left_;
};

// Its input has the range -127 to 127, so it is rounded to whole numbers. Its weights are exact.
Engine whole_number_engine() {
  BuildOptions options;
  options.device = "cpu";
  options.calibrator = "minmax";
  options.calibration = make_data({{{"x", float_tensor({1, 2}, {-127, 127})}}});
  return build_from_bytes(tiny_model(), options);
}

TEST(ComparedLayers, AreTheLinksOfAChain) {
  testing::GraphBuilder g;
  g.quantized = true;
  const ValueId x = g.round(g.input("x", {1, 16, 4, 4}));
  Graph graph = g.finish({g.conv("second", g.round(g.conv("first", x, 16)), 16)});
  simplify(graph);
  const std::shared_ptr<Backend> backend = testing::make_reference_backend(/*fuses=*/true);
  Plan plan = make_plan(graph, *backend, {});
  const std::vector<Fusion> fusions = find_fusions(plan, *backend);
  const auto whole = std::ranges::find_if(fusions, [&](const Fusion& fusion) {
    return fusion.first == 0 && fusion.last + 1 == plan.layers.size();
  });
  ASSERT_NE(whole, fusions.end());
  fuse(plan, std::array{&*whole});
  std::vector<std::string> names;
  for (const ComparedLayer& layer : compared_layers(plan, Sensitivity(graph, {})))
    names.push_back(layer.report.name);
  EXPECT_THAT(names, ::testing::ElementsAre("first", "second"));
}

TEST(Sqnr, SkipsWhatIsNotExpectedToBeFinite) {
  Sqnr sum;
  EXPECT_EQ(sum.db(), kExactDb);
  sum.add(float_tensor({2}, {10, -INFINITY}), float_tensor({2}, {11, 0}));
  EXPECT_DOUBLE_EQ(sum.db(), 20);
  sum.add(float_tensor({1}, {1}), float_tensor({1}, {NAN}));
  EXPECT_EQ(sum.db(), -kExactDb);
}

TEST(Compare, ItsAdviceIsReadyForBuildOptions) {
  Repeats data({1.25, 0}, 3);
  const Comparison comparison = compare_from_bytes(tiny_model(), whole_number_engine(), data);
  const double expected = 20 * std::log10(1.25 / 0.25);
  EXPECT_NEAR(comparison.outputs.at(0).sqnr_db, expected, 1e-3);
  ASSERT_EQ(comparison.layers.size(), 1);
  EXPECT_NEAR(comparison.layers[0].alone_db, expected, 1e-3);
  EXPECT_EQ(comparison.layers[0].blame.value_or(Blame{}).cause, Blame::Cause::kWideRange);

  BuildOptions options;
  options.device = "cpu";
  options.calibration = std::make_shared<Repeats>(std::vector<float>{-127, 127}, 1);
  options.layer_precision = comparison.advice.layer_precision;
  Repeats again({1.25, 0}, 3);
  EXPECT_EQ(
      compare_from_bytes(tiny_model(), build_from_bytes(tiny_model(), options), again).outputs.at(0).sqnr_db,
      kExactDb);
}

TEST(Compare, KeepsOnlySomeOfAStream) {
  Repeats data({300, 0}, 1000);
  const Comparison comparison = compare_from_bytes(tiny_model(), whole_number_engine(), data);
  EXPECT_EQ(comparison.samples, 1000);
  EXPECT_LT(comparison.alone_samples, 200);
  EXPECT_EQ(comparison.layers.at(0).clipped_share, 0.5);
}

TEST(Compare, CountsLabelsAtTheEndOfAStream) {
  for (const int samples : {1, 3}) {
    Repeats data({1, 0}, samples);
    EXPECT_THAT(
        [&] {
          compare_from_bytes(tiny_model(), whole_number_engine(), data, {.labels = {{0, 1}}});
        },
        ::testing::ThrowsMessage<InputError>(
            ::testing::HasSubstr("2 labels for " + std::to_string(samples))));
  }
}

}  // namespace
}  // namespace octavo
