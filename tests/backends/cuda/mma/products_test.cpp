#include <gmock/gmock.h>

#include <cstdlib>
#include <functional>
#include <map>
#include <set>

#include "backends/cuda/backend.h"
#include "backends/cuda/hopper/cases.h"
#include "backends/cuda/mma/family.h"
#include "backends/cuda/mma/posing.h"
#include "base/text.h"

namespace octavo::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

constexpr int kTargets[] = {75, 80, 86, 87, 89, 100, 120};

Bindings at_batch(int64_t batch) { return {{"batch", batch}, {"width", 75}}; }

std::vector<std::string> tactics_of(const Layer& layer, int64_t batch, int architecture) {
  return chip(architecture).candidates(layer, at_batch(batch)).tactics;
}

const ProductCase& case_named(std::string_view name) {
  return *std::ranges::find(product_cases(), name, &ProductCase::name);
}

class MmaProduct : public ::testing::TestWithParam<size_t> {
 protected:
  void expect_match_as(int architecture) {
    if (!chip(architecture).traits().runnable)
      GTEST_SKIP() << "needs a GPU that can run as sm_" << architecture;
    expect_matches_reference(
        chip(architecture), layer_,
        {.batches = given_.batches, .typical = at_batch(given_.typical_batch), .fill = given_.fill});
  }

  const ProductCase& given_ = product_cases()[GetParam()];
  const Layer layer_ = given_.make(chip(80));
};

TEST_P(MmaProduct, HasAFewDistinctTensorCoreTacticsOnEveryChip) {
  for (const int architecture : kTargets) {
    for (const int64_t batch : {int64_t{0}, int64_t{1}, given_.typical_batch}) {
      const std::vector<std::string> tactics = tactics_of(layer_, batch, architecture);
      ASSERT_FALSE(tactics.empty());
      EXPECT_LE(tactics.size(), 6);
      EXPECT_THAT(tactics, Each(StartsWith("mma "))) << architecture;
      EXPECT_EQ(std::set(tactics.begin(), tactics.end()).size(), tactics.size());
    }
  }
}

// The three forms: plain loads and small MMAs, cp.async, and that with overlapping launches.
TEST_P(MmaProduct, MatchesTheReferenceAsSm75) { expect_match_as(75); }
TEST_P(MmaProduct, MatchesTheReferenceAsSm80) { expect_match_as(80); }
TEST_P(MmaProduct, MatchesTheReferenceAsSm120) { expect_match_as(120); }

INSTANTIATE_TEST_SUITE_P(, MmaProduct, ::testing::Range<size_t>(0, product_cases().size()),
                         [](const auto& info) { return product_cases()[info.param].name; });

TEST(MmaProducts, CompileForEveryTarget) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  const Posing as_itself("");
  const std::pair<int, const char*> samples[] = {
      {75, "HalfSquare"}, {75, "SplitTaps"},       {80, "Stem3"},        {86, "OverlappingPhases"},
      {87, "Patches14"},  {89, "TanhGeluAndGain"}, {100, "SplitHalves"}, {120, "VectorAndImage"}};
  for (const auto& [architecture, name] : samples) {
    const std::shared_ptr<Backend> backend = make_cuda_backend_for(architecture);
    const Layer layer = case_named(name).make(*backend);
    const Choice choice{&layer, backend->candidates(layer, at_batch(1)).tactics.at(0)};
    try {
      const Binaries binaries = backend->compile({&choice, 1});
      EXPECT_EQ(binaries.size(), layer.as<Product>()->packed ? 2 : 1) << name;
      for (const auto& [key, cubin] : binaries) EXPECT_THAT(cubin, StartsWith("\177ELF")) << name;
    } catch (const InputError& error) {
      if (architecture < 100) throw;
      GTEST_SKIP() << error.what();  // NVRTC knows these chips from 12.8.
    }
  }
}

// Otherwise a change to the cost model could leave a feature untested.
TEST(MmaProducts, CasesReachEveryKindOfTactic) {
  const std::pair<const char*, const char*> features[] = {
      {"SplitDepth", " split4"}, {"SplitTaps", " split"}, {"Doubling", " resident"},
      {"Residual", " w2x2"},     {"Square64", " l1"},     {"Halving", "x80x"},
      {"Stem7", " cells "},      {"OddStem", " cells "},  {"Patches16", " unfold "}};
  for (const int architecture : {75, 80}) {
    for (const auto& [name, feature] : features) {
      const ProductCase& given = case_named(name);
      EXPECT_THAT(tactics_of(given.make(chip(architecture)), given.typical_batch, architecture),
                  Contains(HasSubstr(feature)))
          << name << " on sm_" << architecture;
    }
  }
}

TEST(MmaProducts, StayWithinEachChipsSharedMemory) {
  const Layer layer = case_named("Deep").make(chip(80));
  const auto fits = [&](int architecture, const char* tactic) {
    try {
      return !cuda::mma_family().sources(layer, tactic, cuda::described_chip(architecture)).empty();
    } catch (const InputError&) {
      return false;
    }
  };
  for (const int architecture : kTargets) {
    const bool large = architecture == 80 || architecture == 87 || architecture == 100;
    EXPECT_TRUE(fits(architecture, "256x128x64 w4x2s2b1")) << architecture;  // 48 KB of operands
    EXPECT_EQ(fits(architecture, "128x128x64 w2x2s2b2"), architecture != 75) << architecture;  // 2 x 32 KB
    EXPECT_EQ(fits(architecture, "256x128x128 w4x2s3b1"), large) << architecture;              // 144 KB
  }
}

TEST(MmaProducts, RefuseATacticThatDoesNotFitTheLayer) {
  const Layer layer = make_product({.height = 8, .width = 8}, chip(75));
  for (const char* tactic :
       {"mma ", "mma 64x16x32 w4x1s3b1", "mma 64x16x32 w4x1s2b0", "mma 64x16x32 w0x1s2b1",
        "mma 64x16x32 w4x1s2b1 split2", "mma 64x16x32 w4x1s2b1 ", "mma 64x24x32 w4x1s2b1",
        "mma 512x256x32 w4x1s2b1", "mma cells 64x16x32 w4x1s2b1"}) {
    const Choice choice{&layer, tactic};
    EXPECT_THROW(chip(75).compile({&choice, 1}), InputError) << tactic;
  }
}

TEST(MmaProducts, ServeAChipThatIsNotKnownYet) {
  cuda::Chip future = cuda::described_chip(120);
  future.architecture = future.real_architecture = 140;
  EXPECT_THAT(cuda::mma_family().candidates(case_named("Deep").make(chip(80)), at_batch(8), future).tactics,
              Not(IsEmpty()));
}

TEST(MmaProducts, TakeOnSm90OnlyWhatWgmmaCannot) {
  for (const ProductCase& given : product_cases())
    EXPECT_THAT(tactics_of(given.make(chip(90)), 1, 90), Each(StartsWith("wgmma "))) << given.name;
  const Layer layer = make_product(
      {.height = 20, .width = 30, .channels = 32, .filters = 32, .window = square_window(3, 9), .groups = 2},
      chip(90));
  EXPECT_THAT(tactics_of(layer, 2, 90), Each(StartsWith("mma ")));
  if (!chip(90).traits().runnable) GTEST_SKIP() << "listed only: needs an sm_90 GPU";
  expect_matches_reference(chip(90), layer);
}

TEST(MmaProducts, LeaveOtherLayersAlone) {
  const Format fp32{DType::kFloat32};
  for (const ProductSpec& spec :
       {ProductSpec{.input = fp32, .outputs = {fp32}}, ProductSpec{.window = square_window(3), .groups = 16}})
    EXPECT_THAT(tactics_of(make_product(spec, chip(86)), 1, 86), Each(Not(StartsWith("mma "))));
}

TEST(PosingChip, HasTheOthersInstructionsAndLimitsAndANameOfItsOwn) {
  const cuda::Chip real = cuda::described_chip(90);
  const Posing posing("sm_86");
  const cuda::Chip posed = cuda::as_requested(real);
  EXPECT_EQ(posed.architecture, 86);
  EXPECT_EQ(posed.real_architecture, 90);
  EXPECT_FALSE(posed.overlaps_kernels());
  EXPECT_EQ(posed.shared_bytes_per_block, 99 * 1024);
  EXPECT_EQ(posed.multiprocessors, real.multiprocessors);
  EXPECT_EQ(posed.model, real.model + " as sm_86");
}

TEST(PosingChip, GainsNothingThatItLacks) {
  const auto pose = [](int real, const char* as) {
    const Posing posing(as);
    return cuda::as_requested(cuda::described_chip(real));
  };
  EXPECT_EQ(pose(86, "sm_80").shared_bytes_per_block, 99 * 1024);
  EXPECT_EQ(pose(86, "").model, pose(86, "sm_86").model);
  const std::pair<int, const char*> impossible[] = {
      {75, "sm_80"}, {89, "sm_120"}, {100, "sm_90"}, {90, "86"}, {90, "sm_61"}};
  for (const auto& [real, as] : impossible)
    EXPECT_THAT(std::bind_front(pose, real, as), ThrowsMessage<InputError>(HasSubstr("OCTAVO_CUDA_AS")))
        << as;
}

}  // namespace
}  // namespace octavo::testing
