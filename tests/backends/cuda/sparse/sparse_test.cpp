#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "backends/cuda/mma/posing.h"
#include "backends/cuda/nvrtc.h"
#include "backends/cuda/sparse/tactic.h"
#include "cases.h"

namespace octavo::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

Backend& hopper() { return chip(90); }

std::vector<std::string> sparse_tactics(const Layer& layer, int64_t batch,
                                        const Backend& backend = hopper()) {
  std::vector<std::string> tactics = backend.candidates(layer, {{"batch", batch}}).tactics;
  std::erase_if(tactics, [&](const std::string& tactic) { return !backend.is_sparse(tactic); });
  return tactics;
}

class SparseProduct : public ::testing::TestWithParam<size_t> {
 protected:
  const SparseCase& given_ = sparse_cases()[GetParam()];
  const Layer layer_ = given_.make(hopper());
};

TEST_P(SparseProduct, HasAFewDistinctSparseTactics) {
  for (const int architecture : {80, 86, 90, 120}) {
    for (const int64_t batch : {int64_t{0}, int64_t{1}, given_.typical_batch}) {
      const std::vector<std::string> tactics = sparse_tactics(layer_, batch, chip(architecture));
      ASSERT_FALSE(tactics.empty()) << architecture;
      EXPECT_LE(tactics.size(), 8);
      EXPECT_EQ(std::set(tactics.begin(), tactics.end()).size(), tactics.size());
    }
  }
}

TEST_P(SparseProduct, MatchesTheReferenceAsSm86) {
  if (!chip(86).traits().runnable) GTEST_SKIP() << "needs a GPU that can run as sm_86";
  expect_matches_reference(
      chip(86), layer_,
      {.batches = given_.batches, .tactics = sparse_tactics(layer_, given_.typical_batch, chip(86))});
}

// Besides the candidates it runs a spread of the other valid tactics, which other sizes may list.
TEST_P(SparseProduct, MatchesTheReference) {
  constexpr size_t kOthers = 5;
  if (!hopper().traits().runnable) GTEST_SKIP() << "needs an sm_90 GPU";
  std::vector<std::string> tactics = sparse_tactics(layer_, given_.typical_batch);
  const auto valid = cuda::sparse::valid_tactics(cuda::hopper::lower(layer_), cuda::described_chip(90));
  for (size_t i = 0; i < kOthers; ++i)
    tactics.push_back(
        "sparse " +
        valid[(i * sparse_cases().size() + GetParam()) * valid.size() / (kOthers * sparse_cases().size())]
            .name());
  expect_matches_reference(hopper(), layer_, {.batches = given_.batches, .tactics = tactics});
}

INSTANTIATE_TEST_SUITE_P(, SparseProduct, ::testing::Range<size_t>(0, sparse_cases().size()),
                         [](const auto& info) { return sparse_cases()[info.param].name; });

TEST(SparseProducts, CompileWithoutAGpu) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  const std::set<std::string> names = {"GeluAndGain",     "IntegerSums", "OddWindow",
                                       "VectorAndImages", "HalfGelu",    "HalfSquare"};
  std::vector<Layer> layers;
  layers.reserve(names.size());
  std::vector<Choice> choices;
  for (const SparseCase& given : sparse_cases()) {
    if (!names.contains(given.name)) continue;
    const Layer& layer = layers.emplace_back(given.make(hopper()));
    choices.push_back({&layer, sparse_tactics(layer, 1).at(0)});
  }
  const Binaries binaries = hopper().compile(choices);
  EXPECT_EQ(binaries.size(), names.size());
  for (const auto& [key, cubin] : binaries) EXPECT_THAT(cubin, StartsWith("\177ELF"));
}

TEST(SparseProducts, CompileForTheChipsWithoutWgmma) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  for (const auto& [architecture, name] : {std::pair{80, "Gelu"}, {89, "HalfGelu"}, {120, "Classifier"}}) {
    Backend& backend = chip(architecture);
    const Layer layer = std::ranges::find(sparse_cases(), name, &SparseCase::name)->make(backend);
    const Choice choice{&layer, sparse_tactics(layer, 1, backend).at(0)};
    EXPECT_THAT(backend.compile({&choice, 1}).begin()->second, StartsWith("\177ELF"));
  }
}

TEST(SparseProducts, AreNeitherOfferedNorTakenForDenseWeights) {
  Layer layer = sparse_cases()[0].make(hopper());
  const Choice choice{&layer, sparse_tactics(layer, 64).at(0)};
  std::get<Product>(layer.main).sparse = false;
  EXPECT_THAT(sparse_tactics(layer, 64), IsEmpty());
  EXPECT_THROW(hopper().compile({&choice, 1}), Error);
}

TEST(SparseProducts, RefuseATacticThatDoesNotFitTheLayer) {
  const Layer layer = sparse_cases()[0].make(hopper());
  for (const char* tactic : {"sparse ", "sparse 64x64x128 w9b1", "sparse 256x256x128 w2b1 held"}) {
    const Choice choice{&layer, tactic};
    EXPECT_THROW(hopper().compile({&choice, 1}), Error) << tactic;
  }
}

TEST(SparseProducts, SayWhyTheyLeaveALayerToDenseKernels) {
  const auto why = [](const ProductSpec& spec, const Backend& backend) {
    const Layer layer = SparseCase{.spec = spec}.make(backend);
    EXPECT_THAT(sparse_tactics(layer, 1, backend), IsEmpty());
    return backend.candidates(layer, {{"batch", 1}}).why_dense;
  };
  const Format fp32{DType::kFloat32};
  EXPECT_THAT(why({.groups = 2}, hopper()), HasSubstr("grouped"));
  EXPECT_THAT(why({.transposed = true}, hopper()), HasSubstr("transposed"));
  EXPECT_THAT(why({.input = fp32, .outputs = {fp32}}, hopper()), HasSubstr("INT8 or FP16"));
  EXPECT_THAT(why({}, chip(75)), HasSubstr("sm_75"));
}

}  // namespace
}  // namespace octavo::testing
