#include <random>

#include "backends/cpu/levels.h"
#include "support/attention_cases.h"

namespace octavo::testing {
namespace {

class CpuTransformer : public AtEveryLevel {
 protected:
  void expect_all_right(const std::vector<KernelCase>& cases) {
    ASSERT_FALSE(cases.empty());
    for (const KernelCase& one : cases) {
      SCOPED_TRACE(one.name);
      expect_right(one.layer, one.trial);
    }
  }
};

TEST_P(CpuTransformer, Attention) { expect_all_right(attention_cases(backend())); }
TEST_P(CpuTransformer, Rows) { expect_all_right(row_cases(backend())); }
TEST_P(CpuTransformer, MatMuls) { expect_all_right(matmul_cases(backend())); }
TEST_P(CpuTransformer, Lookups) { expect_all_right(lookup_cases(backend())); }
TEST_P(CpuTransformer, Recurrences) { expect_all_right(recurrence_cases(backend())); }

// Several blocks of queries and of keys, with the diagonal inside some and clear of others.
TEST_P(CpuTransformer, AttentionAcrossBlocks) {
  using Causal = Attention::Causal;
  using Mask = AttentionSpec::Mask;
  for (const auto& [queries, keys] : {std::pair{49, 145}, {150, 300}, {200, 97}}) {
    AttentionSpec spec{.batch = 1, .heads = 1, .queries = queries, .keys = keys, .depth = 8, .width = 20};
    for (const auto& [causal, mask] :
         {std::pair{Causal::kFromEnd, Mask::kRamp}, {Causal::kFromStart, Mask::kShared}}) {
      spec.causal = causal, spec.mask = mask, spec.hidden = -INFINITY, spec.zero_empty_rows = keys == 97;
      const KernelCase one = make_attention_case("", spec, backend());
      expect_right(one.layer, one.trial);
    }
  }
}

// Calibration relies on this to give the same ranges on any machine's threads.
TEST_P(CpuTransformer, AttentionDoesNotDependOnTheThreads) {
  const Shape shape = {1, 2, 170, 16};
  const Operand operand = make_operand(shape, {DType::kFloat32});
  const Layer layer{.main = Attention{.causal = Attention::Causal::kFromStart},
                    .inputs = {operand, operand, operand},
                    .outputs = {operand}};
  View view = view_of(operand, {});
  std::vector<float> x(element_count(view.shape));
  std::ranges::generate(x, [random = std::mt19937(), normal = std::normal_distribution<float>()]() mutable {
    return normal(random);
  });
  view.data = x.data();
  const auto result = [&](int threads) {
    std::vector<float> y(x.size());
    const auto kernel = backend(threads).prepare(layer, "attention");
    Call call{kernel.get(), {view, view, view}, {view}};
    call.outputs[0].data = y.data();
    backend(threads).make_queue()->record({&call, 1})->launch();
    return y;
  };
  const std::vector<float> expected = result(1);
  ASSERT_NE(expected.back(), 0);
  EXPECT_EQ(result(2), expected);
  EXPECT_EQ(result(3), expected);
}

TEST_P(CpuTransformer, AMapOfWholeNumbers) {
  const Shape shape = {3, 700};
  Layer layer{
      .inputs = {make_operand(shape, {DType::kInt64})},
      .outputs = {make_operand(shape, {DType::kInt64}, {1, 0}), make_operand(shape, {DType::kInt32})}};
  add_apply(layer, Fn::kSub, {0, add_load(layer, make_operand(shape, {DType::kInt32}))});
  expect_right(layer);
}

INSTANTIATE_TEST_SUITE_P(, CpuTransformer, every_level(), level_name);

}  // namespace
}  // namespace octavo::testing
