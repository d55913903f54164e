#include <gmock/gmock.h>

#include <set>

#include "backends/cuda/backend.h"
#include "backends/cuda/chips.h"
#include "backends/cuda/device.h"
#include "backends/cuda/nvrtc.h"
#include "support/attention_cases.h"

namespace octavo::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::StartsWith;
using Mask = AttentionSpec::Mask;

constexpr Format kInt8{DType::kInt8};

const std::vector<KernelCase>& cases() {
  static const std::vector<KernelCase> all = [] {
    std::vector<KernelCase> made = attention_cases(chip_of(90));
    made.push_back(make_attention_case(
        "Head256", {.queries = 70, .keys = 150, .depth = 256, .mask = Mask::kPadding}, chip_of(90)));
    return made;
  }();
  return all;
}

const KernelCase& case_named(std::string_view name) {
  return *std::ranges::find(cases(), name, &KernelCase::name);
}

std::vector<std::string> tactics_of(const KernelCase& given, int architecture) {
  return chip_of(architecture).candidates(given.layer, given.trial.typical).tactics;
}

// The GPU that is present. Beside a layer's own candidates it lists what older chips and other sizes would
// get.
class GpuWithMoreTactics : public Backend {
 public:
  const BackendTraits& traits() const override { return gpu_->traits(); }
  bool packs_input(const Layer& layer) const override { return gpu_->packs_input(layer); }
  Binaries compile(std::span<const Choice> choices) override { return gpu_->compile(choices); }
  std::unique_ptr<Kernel> prepare(const Layer& layer, const std::string& tactic) override {
    return gpu_->prepare(layer, tactic);
  }
  std::shared_ptr<void> allocate(size_t bytes) override { return gpu_->allocate(bytes); }
  std::unique_ptr<Queue> make_queue() override { return gpu_->make_queue(); }

  Candidates candidates(const Layer& layer, const Bindings& typical) const override {
    std::set<std::string> tactics;
    const auto add = [&](const Backend& backend, const Bindings& sizes) {
      for (const std::string& tactic : backend.candidates(layer, sizes).tactics) tactics.insert(tactic);
    };
    add(*gpu_, typical);
    add(*gpu_, {{"batch", 1}, {"queries", 20}, {"keys", 20}});
    add(*gpu_, {{"batch", 1000}, {"queries", 384}, {"keys", 384}});
    for (const int older : {75, 86})
      if (older < cuda::as_requested(cuda::query_chip(0)).architecture) add(chip_of(older), typical);
    return {{tactics.begin(), tactics.end()}};
  }

 private:
  const std::shared_ptr<Backend> gpu_ = make_cuda_backend(0);
};

class GpuAttention : public ::testing::TestWithParam<size_t> {
 protected:
  const KernelCase& given_ = cases()[GetParam()];
};

TEST_P(GpuAttention, MatchesTheReference) {
  if (const std::string why = why_no_gpu(0); !why.empty()) GTEST_SKIP() << "needs a GPU: " << why;
  GpuWithMoreTactics gpu;
  expect_matches_reference(gpu, given_.layer, given_.trial);
}

INSTANTIATE_TEST_SUITE_P(, GpuAttention, ::testing::Range<size_t>(0, cases().size()),
                         [](const auto& info) { return cases()[info.param].name; });

// The shared cases are small. These get the tactics of large batches, and their blocks take many items each.
class GpuAttentionAtScale : public ::testing::TestWithParam<AttentionSpec> {};

TEST_P(GpuAttentionAtScale, MatchesTheReference) {
  if (const std::string why = why_no_gpu(0); !why.empty()) GTEST_SKIP() << "needs a GPU: " << why;
  const std::shared_ptr<Backend> gpu = make_cuda_backend(0);
  const KernelCase given = make_attention_case("", GetParam(), *gpu);
  expect_matches_reference(*gpu, given.layer, given.trial);
}

const AttentionSpec kLarge[] = {
    {.batch = 50, .heads = 12, .queries = 197, .depth = 16, .outputs = {kInt8}},
    {.batch = 48, .heads = 12, .queries = 70, .keys = 270, .depth = 24, .mask = Mask::kPadding},
    {.batch = 20, .heads = 12, .queries = 300, .depth = 16, .causal = Attention::Causal::kFromStart},
    {.batch = 48,
     .heads = 12,
     .queries = 85,
     .keys = 140,
     .depth = 16,
     .mask = Mask::kShared,
     .probabilities = Format{DType::kUInt8}}};
INSTANTIATE_TEST_SUITE_P(, GpuAttentionAtScale, ::testing::ValuesIn(kLarge),
                         [](const auto& info) { return std::to_string(info.index); });

TEST(AttentionTactics, AreFewAndDistinctOnEveryChip) {
  for (const KernelCase& given : cases()) {
    for (const int architecture : {75, 80, 86, 90, 120}) {
      const std::vector<std::string> tactics = tactics_of(given, architecture);
      EXPECT_FALSE(tactics.empty()) << given.name;
      EXPECT_LE(tactics.size(), 12) << given.name;
      EXPECT_EQ(std::set(tactics.begin(), tactics.end()).size(), tactics.size()) << given.name;
    }
  }
}

TEST(AttentionTactics, UseTensorCoresForFp16) {
  for (const char* name :
       {"Plain", "Head13", "Head128", "Head256", "MaskPerHead", "RoundedCausal", "NoKeys"}) {
    EXPECT_THAT(tactics_of(case_named(name), 90), Contains(StartsWith("attention wgmma "))) << name;
    EXPECT_THAT(tactics_of(case_named(name), 86), Each(StartsWith("attention mma "))) << name;
    EXPECT_THAT(tactics_of(case_named(name), 75), Each(StartsWith("attention mma "))) << name;
  }
  for (const char* name : {"Fp32", "Head300", "NegativeScale"})
    EXPECT_THAT(tactics_of(case_named(name), 90), ElementsAre("attention simt")) << name;
}

TEST(AttentionTactics, AreRefusedWhereTheyDoNotFit) {
  const std::tuple<const char*, int, const char*> misfits[] = {
      {"Plain", 80, "wgmma 64x64 t1w1s2"}, {"Plain", 90, "wgmma 64x64 t2w3s2"},
      {"Plain", 90, "wgmma 64x64 t0w1s2"}, {"Plain", 90, "wgmma 64x256 t1w1s8"},
      {"Plain", 90, "mma 16x32 q1k4 "},    {"Head256", 75, "mma 16x32 q4k1"},
      {"Plain", 80, "mma 16x32 q1k4 tma"}, {"Rounded", 90, "mma 16x32 q1k4"},
      {"Fp32", 90, "mma 16x32 q4k1"},      {"Plain", 90, ""}};
  for (const auto& [name, architecture, tactic] : misfits) {
    const Choice choice{&case_named(name).layer, std::string("attention ") + tactic};
    EXPECT_THROW(chip_of(architecture).compile({&choice, 1}), Error) << tactic;
  }
}

TEST(AttentionKernels, CompileWithoutAGpu) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  const std::tuple<const char*, int, const char*> samples[] = {
      {"Padding", 90, "wgmma 64x64 t2w2s4"}, {"RoundedCausal", 90, "wgmma 64x32 t1w1s2"},
      {"Head13", 90, "mma 16x32 q1k4 tma"},  {"RoundedPadding", 80, "mma 32x16 q4k1"},
      {"Head13", 75, "mma 16x32 q1k4"},      {"Fp32Padding", 75, "simt"},
      {"Padding", 86, "mma 16x32 q1k4"},     {"Head13", 120, "mma 16x32 q1k4 tma"}};
  for (const auto& [name, architecture, tactic] : samples) {
    const Choice choice{&case_named(name).layer, std::string("attention ") + tactic};
    const Binaries binaries = chip_of(architecture).compile({&choice, 1});
    ASSERT_EQ(binaries.size(), 1);
    EXPECT_THAT(binaries.begin()->second, StartsWith("\177ELF")) << name;
  }
}

// Engines keep their code, and a new shape must need no other.
TEST(AttentionKernels, ShareCodeAmongSizes) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  const KernelCase other = make_attention_case("",
                                               {.heads = 16,
                                                .groups = 4,
                                                .outputs = {kInt8},
                                                .layout = AttentionSpec::Layout::kGaps,
                                                .mask = Mask::kPadding,
                                                .spread = 3},
                                               chip_of(90));
  const std::string tactic = "attention wgmma 64x64 t2w2s4";
  const Choice choices[] = {{&case_named("Padding").layer, tactic}, {&other.layer, tactic}};
  EXPECT_EQ(chip_of(90).compile(choices).size(), 1);
}

}  // namespace
}  // namespace octavo::testing
