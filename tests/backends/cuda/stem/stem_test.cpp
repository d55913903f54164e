#include <gmock/gmock.h>

#include "backends/cuda/nvrtc.h"
#include "chains.h"
#include "support/kernel_tester.h"

namespace octavo::testing {
namespace {

using ::testing::Each;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr Format kSigned{DType::kInt8};
constexpr Window2D kUnpadded3{.size = {3, 3}, .stride = {2, 2}}, kUnpadded2{.size = {2, 2}, .stride = {2, 2}};

ProductSpec stem_of(int height, int width, const Window2D& window, int filters = 64) {
  return {.height = height,
          .width = width,
          .channels = 3,
          .filters = filters,
          .window = window,
          .packed = true,
          .input = kSigned,
          .low = 0};
}

std::vector<ChainCase> make_cases() {
  std::vector<ChainCase> cases = {
      {"ResNet", links_of({stem_of(26, 224, square_window(7, 2))}), 128},
      {"TallAndOdd", links_of({stem_of(93, 37, square_window(7, 2), 24)}), 1024},
      {"CeilMode", links_of({stem_of(21, 301, kUnpadded3, 96), kUnpadded3, true}), 64},
      {"Halving", links_of({stem_of(11, 131, square_window(3), 16), kUnpadded2, true}), 1},
      {"PaddedHalving", links_of({stem_of(12, 30, square_window(3, 2), 20), square_window(2, 2)}), 1},
      {"FreeWidth", with_free_width(links_of({stem_of(14, 8, square_window(7, 2))})), 8},
      {"OnePixel", links_of({stem_of(1, 2, square_window(7, 2))}), 1, Fill::kExtremes}};

  ProductSpec shifted = stem_of(18, 70, square_window(5, 2), 40);
  shifted.input = {DType::kUInt8, 114};
  shifted.outputs = {{DType::kInt8, -37, 16}};
  shifted.low = -INFINITY, shifted.folded = false;
  std::vector<Layer> links = links_of({shifted, {.size = {2, 3}, .stride = {2, 2}, .pad_after = {0, 1}}});
  std::vector<float>& scales = std::get<Product>(links[0].main).scale;
  for (size_t i = 0; i < scales.size(); i += 3) scales[i] *= -1;
  add_apply(links[0], Fn::kLeakyRelu, {0}, 0.1f);
  cases.push_back({"ZeroPointsAndNegativeScales", links, 32});

  ProductSpec bytes =
      stem_of(20, 45, {.size = {3, 2}, .stride = {1, 2}, .dilation = {2, 3}, .pad_before = {2, 1}}, 32);
  bytes.channels = 4, bytes.packed = false, bytes.input = {DType::kUInt8, 7};
  cases.push_back({"DilatedOverBytes", links_of({bytes}), 32});
  return cases;
}

const std::vector<ChainCase>& cases() {
  static const std::vector<ChainCase> all = make_cases();
  return all;
}

TEST(PooledStem, HasAFewTactics) {
  for (const ChainCase& given : cases()) {
    for (const int64_t batch : {int64_t{0}, given.typical_batch}) {
      const std::vector<std::string> tactics = tactics_of(chain_of(given.links), batch, chip_of(90));
      EXPECT_TRUE(!tactics.empty() && tactics.size() <= 2) << given.name;
      EXPECT_THAT(tactics, Each(StartsWith("stem ")));
    }
  }
}

class PooledStemCase : public ::testing::TestWithParam<ChainCase> {};

TEST_P(PooledStemCase, MatchesTheReference) {
  if (!chip_of(90).traits().runnable) GTEST_SKIP() << "needs an sm_90 GPU";
  const ChainCase& given = GetParam();
  // Only a batch that fills the chip makes bands of several rows.
  const int64_t large = given.name == "TallAndOdd" ? 70 : 3;
  expect_matches_reference(
      chip_of(90), chain_of(given.links),
      {.batches = {1, large}, .typical = at_batch(given.typical_batch), .fill = given.fill});
}

INSTANTIATE_TEST_SUITE_P(, PooledStemCase, ::testing::ValuesIn(cases()),
                         [](const auto& info) { return info.param.name; });

TEST(PooledStem, CompilesWithoutAGpu) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  expect_to_compile(chip_of(90), cases(), {"ResNet", "ZeroPointsAndNegativeScales"});
}

TEST(PooledStem, DeclinesWhatWouldChangeTheBits) {
  const std::vector<Layer>& links = cases()[0].links;
  const auto tactics_after = [&](const auto& change) {
    std::vector<Layer> changed = links;
    change(changed[0], changed[1]);
    return tactics_of(chain_of(changed), 8, chip_of(90));
  };
  EXPECT_THAT(tactics_after([](Layer& stem, Layer&) { add_apply(stem, Fn::kHardSwish, {1}); }), IsEmpty());
  EXPECT_THAT(tactics_after([](Layer& stem, Layer&) { add_apply(stem, Fn::kLeakyRelu, {1}, -1); }),
              IsEmpty());
  EXPECT_THAT(tactics_after([](Layer&, Layer& pool) { std::get<Pool>(pool.main).average = true; }),
              IsEmpty());
  EXPECT_THAT(tactics_after([](Layer&, Layer& pool) { pool.outputs[0].inverse_scale *= 2; }), IsEmpty());
  EXPECT_THAT(tactics_of(chain_of(links, true), 8, chip_of(90)), IsEmpty());
  EXPECT_THAT(tactics_of(chain_of(links), 8, chip_of(80)), IsEmpty());
}

TEST(PooledStem, RefusesATacticThatDoesNotFit) {
  const Layer chain = chain_of(cases()[0].links);
  const std::vector<Choice> wrong = {{&chain, "stem 128x64 b3"}, {&cases()[0].links[0], "stem 112x64 b3"}};
  for (const Choice& choice : wrong) EXPECT_THROW(chip_of(90).compile({&choice, 1}), Error) << choice.tactic;
}

}  // namespace
}  // namespace octavo::testing
