#include <gmock/gmock.h>

#include "backends/cuda/backend.h"
#include "backends/cuda/chips.h"
#include "backends/cuda/nvrtc.h"
#include "cases.h"

namespace octavo::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

Bindings at_batch(int64_t batch) { return {{"batch", batch}, {"width", 75}}; }

std::vector<std::string> tactics_of(const Layer& layer, int64_t batch, const Backend& backend = hopper()) {
  return backend.candidates(layer, at_batch(batch)).tactics;
}

class HopperProduct : public ::testing::TestWithParam<size_t> {
 protected:
  const ProductCase& given_ = product_cases()[GetParam()];
  const Layer layer_ = given_.make(hopper());
};

TEST_P(HopperProduct, HasAFewDistinctTensorCoreTactics) {
  for (const int64_t batch : {int64_t{0}, int64_t{1}, given_.typical_batch}) {
    const std::vector<std::string> tactics = tactics_of(layer_, batch);
    ASSERT_FALSE(tactics.empty());
    EXPECT_LE(tactics.size(), 20);
    EXPECT_THAT(tactics, Each(StartsWith("wgmma ")));
    EXPECT_EQ(std::set(tactics.begin(), tactics.end()).size(), tactics.size());
  }
}

TEST_P(HopperProduct, MatchesTheReference) {
  if (!hopper().traits().runnable) GTEST_SKIP() << "needs an sm_90 GPU";
  expect_matches_reference(
      hopper(), layer_,
      {.batches = given_.batches, .typical = at_batch(given_.typical_batch), .fill = given_.fill});
}

INSTANTIATE_TEST_SUITE_P(, HopperProduct, ::testing::Range<size_t>(0, product_cases().size()),
                         [](const auto& info) { return product_cases()[info.param].name; });

TEST(HopperProducts, CompileWithoutAGpu) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  const std::set<std::string> names = {"Residual",       "Silu",     "IntegerSums", "OverlappingPhases",
                                       "VectorAndImage", "HalfGelu", "Stem7",       "SplitDepth",
                                       "GeluAndGain",    "Patches14"};
  std::vector<Layer> layers;
  layers.reserve(names.size());
  std::vector<Choice> choices;
  for (const ProductCase& given : product_cases()) {
    if (!names.contains(given.name)) continue;
    const Layer& layer = layers.emplace_back(given.make(hopper()));
    choices.push_back({&layer, tactics_of(layer, given.typical_batch).at(0)});
  }
  const Binaries binaries = hopper().compile(choices);
  EXPECT_EQ(binaries.size(), names.size() + 1);  // An unfolded product has two kernels.
  for (const auto& [key, cubin] : binaries) EXPECT_THAT(cubin, StartsWith("\177ELF"));
}

// Otherwise a change to a cost model could leave a feature untested.
TEST(HopperProducts, CasesReachTheTacticsThatTheyAreFor) {
  const std::map<std::string, std::string> features = {{"WideResidual", "128x192x128 t2w1b1"},
                                                       {"ResidentResidual", " direct"},
                                                       {"SplitDepth", " split4"},
                                                       {"SplitDepthOfManyTiles", " split"},
                                                       {"SplitHalves", " split2"},
                                                       {"SplitTaps", " split"},
                                                       {"VectorsInPatches", " patch "},
                                                       {"Patches16", " unfold "},
                                                       {"Patches14", " unfold "},
                                                       {"PatchesOfBytes", " unfold "},
                                                       {"Waveform", " unfold "},
                                                       {"HalfWaveform", " patch "},
                                                       {"LongStride", " unfold "},
                                                       {"WindowAsLongAsTheLine", " unfold "}};
  for (const auto& [name, feature] : features) {
    const auto given = std::ranges::find(product_cases(), name, &ProductCase::name);
    ASSERT_NE(given, product_cases().end()) << name;
    EXPECT_THAT(tactics_of(given->make(hopper()), given->typical_batch), Contains(HasSubstr(feature)))
        << name;
  }
}

TEST(HopperProducts, ReadAPatchEmbeddingsInputAsTheCallerGivesIt) {
  for (const int size : {4, 8, 14, 16, 32}) {
    const Window2D window{.size = {size, size}, .stride = {size, size}};
    const ProductSpec spec{.height = 224, .width = 224, .channels = 3, .window = window};
    EXPECT_TRUE(hopper().packs_input(make_product(spec, hopper()))) << size;
  }
}

TEST(HopperProducts, RefuseATacticThatDoesNotFitTheLayer) {
  const Layer layer = make_product({.height = 8, .width = 8}, hopper());
  for (const char* tactic : {"wgmma patch 64x16x32 t1w1b1", "wgmma gemm 64x16x32 t9w1b1", "wgmma ",
                             "wgmma unfold gemm 64x16x32 t1w1b1", "wgmma gemm 64x16x32 t1w1b1 split2"}) {
    const Choice choice{&layer, tactic};
    EXPECT_THROW(hopper().compile({&choice, 1}), Error) << tactic;
  }
}

TEST(HopperProducts, LeaveOtherLayersAndChipsAlone) {
  const auto others = Each(Not(StartsWith("wgmma ")));
  const Format fp32{DType::kFloat32};
  EXPECT_THAT(tactics_of(make_product({.input = fp32, .outputs = {fp32}}, hopper()), 1), others);
  EXPECT_THAT(tactics_of(make_product({.window = square_window(3), .groups = 16}, hopper()), 1), others);
  EXPECT_THAT(tactics_of(make_product({}, hopper()), 1, *make_cuda_backend_for(80)), others);
}

}  // namespace
}  // namespace octavo::testing
