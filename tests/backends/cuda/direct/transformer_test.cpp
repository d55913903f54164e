// Rows, lookups and products of two computed tensors.
#include <algorithm>

#include "backends/cuda/backend.h"
#include "backends/cuda/nvrtc.h"
#include "cases.h"
#include "support/transformer_layers.h"

namespace octavo::testing {
namespace {

// Those that are named come first, and are the ones to compile where there is no GPU.
void expect_cases_match(std::vector<KernelCase> all, const std::vector<std::string>& compiled) {
  const auto rest = std::ranges::stable_partition(
      all, [&](const KernelCase& one) { return std::ranges::count(compiled, one.name) > 0; });
  ASSERT_EQ(all.size() - rest.size(), compiled.size());
  std::vector<Case> cases;
  cases.reserve(all.size());
  for (const KernelCase& one : all) cases.push_back({one.layer, {}, one.trial});
  expect_all_match(cases, compiled.size());
}

KernelCase named(const std::vector<KernelCase>& cases, const std::string& name) {
  return cases.at(std::ranges::find(cases, name, &KernelCase::name) - cases.begin());
}

TEST(GpuRow, MatchesTheReference) {
  expect_cases_match(row_cases(gpu()), {"post-norm", "softmax over an outer axis", "running sum of integers",
                                        "max over a middle axis", "long group norm, channels last"});
}

TEST(GpuRow, BlocksTakeManyRowsInTurn) {
  Case many{named(row_cases(gpu()), "post-norm").layer,
            {"row x8 32x3 r8 evict l1", "row x8 96x1 r1", "row x4 64x3 r2"}};
  many.trial.batches = {701};
  expect_all_match({many}, 1);
}

TEST(GpuRow, TeamsOfEveryShapeAgree) {
  const std::vector<std::string> tactics{
      "row x1 1x3 r32",        "row x1 4x2 r8",          "row x1 96x1 r2",
      "row x1 512x1 r1",       "row x1 1x8 r128 across", "row x1 4x2 r8 across",
      "row x1 64x1 r4 across", "row x1 4x2 r64 across",  "row x1 256x1 r2 across"};
  const std::vector<KernelCase> all = row_cases(gpu());
  std::vector<Case> cases;
  for (const char* name : {"running sum", "norm of an odd row", "mean over axes apart"})
    cases.push_back({named(all, name).layer, tactics});
  expect_all_match(cases, 1);
}

TEST(GpuRow, FallsBackWhereRunsAreNotAligned) {
  Layer layer = named(row_cases(gpu()), "pre-norm").layer;
  layer.inputs[0].strides = {5 * 387, 387, 1};
  expect_all_match({{layer, {"row x8 16x3 r8"}}}, 1);
}

TEST(GpuRow, RefusesTacticsThatDoNotSuitTheLayer) {
  const std::vector<KernelCase> all = row_cases(gpu());
  const auto compile = [&](const std::string& name, const std::string& tactic) {
    const Layer layer = named(all, name).layer;
    gpu().compile(std::vector<Choice>{{&layer, tactic}});
  };
  for (const char* tactic :
       {"row x8 32x3", "row x16 32x3 r4", "row x3 32x3 r4", "row x8 48x2 r2", "row x8 32x0 r4",
        "row x8 8x3 r1", "row x8 512x1 r2", "row x1 96x1 r2 across", "matmul 64x64", "lookup x8"})
    EXPECT_THROW(compile("post-norm", tactic), Error) << tactic;
  EXPECT_THROW(compile("running sum", "row x4 32x3 r4"), Error);
  EXPECT_THROW(compile("norm over planes", "row x8 32x3 r4"), Error);
}

TEST(GpuLookup, MatchesTheReference) {
  expect_cases_match(lookup_cases(gpu()),
                     {"embedding with positions", "an index for each element", "a scalar"});
}

TEST(GpuRecurrence, MatchesTheReference) {
  expect_cases_match(recurrence_cases(gpu()), {"LSTM with everything", "GRU that threads share"});
}

TEST(GpuMatMul, MatchesTheReference) {
  expect_cases_match(matmul_cases(gpu()), {"masked scores", "codes with zero points", "floats by codes"});
}

TEST(GpuTransformerKernels, CompileForTheOldestChip) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  const std::vector<KernelCase> products = matmul_cases(gpu());
  const Layer halves = named(products, "a row by a matrix").layer,
              codes = named(products, "signed by unsigned codes").layer,
              norm = named(row_cases(gpu()), "post-norm").layer,
              embedding = named(lookup_cases(gpu()), "embedding").layer;
  const std::vector<Choice> choices{{&halves, "matmul 64x64"},
                                    {&codes, "matmul 64x64"},
                                    {&norm, "row x8 96x1 r1 evict"},
                                    {&embedding, "lookup x8"}};
  // The norm has a second kernel, for runs that are not aligned.
  EXPECT_EQ(make_cuda_backend_for(75)->compile(choices).size(), choices.size() + 1);
}

}  // namespace
}  // namespace octavo::testing
