// Values beyond either end of FP16's range, in a plan with a GPU's types.
#include <gtest/gtest.h>

#include <memory>

#include "ops/evaluate.h"
#include "rewrite/rewrite.h"
#include "runtime/runner.h"
#include "support/reference_backend.h"
#include "support/tokens.h"

namespace octavo::testing {
namespace {

class Fp16Range : public ::testing::Test {
 protected:
  static constexpr int kWidth = 16;

  ValueId product(ValueId x, float gain) {
    return g.op("MatMul", "product", {x, g.floats({kWidth, kWidth}, gain, 2)});
  }
  ValueId convolution(ValueId x, float gain) {
    return g.op("Conv", "conv", {x, g.floats({kWidth, kWidth, 1, 1}, gain, 2)});
  }

  double sqnr_in_fp16(ValueId output) {
    const Graph original = g.finish({output});
    Graph graph = original;
    simplify(graph);
    const std::shared_ptr<Backend> backend = make_reference_backend();
    Plan plan = make_plan(graph, *backend, {.float_type = Precision::kFp16});
    Runner runner(make_executable(backend, std::make_shared<const Plan>(std::move(plan))));
    const Batch inputs = random_inputs(original);
    return sqnr_db(evaluate_graph(original, inputs), runner.run(inputs));
  }

  TokenBuilder g;
};

TEST_F(Fp16Range, AConvolutionReadsSquaresThatOverflow) {
  const ValueId large = convolution(g.input("x", {1, kWidth, 4, 4}), 64);
  EXPECT_GE(sqnr_in_fp16(convolution(g.op("Mul", "square", {large, large}), 1)), 55);
}

TEST_F(Fp16Range, AllWeightsAreSubnormal) {
  EXPECT_GE(sqnr_in_fp16(product(g.input("x", {4, kWidth}), 1e-7f)), 55);
}

TEST_F(Fp16Range, AProductReadsValuesThatUnderflow) {
  const ValueId small = g.op("Relu", "relu", {product(g.input("x", {4, kWidth}), 1e-4f)});
  EXPECT_GE(sqnr_in_fp16(product(g.op("Relu", "relu", {product(small, 1e-4f)}), 1)), 55);
}

TEST_F(Fp16Range, SmallProbabilitiesKeepTheirLogarithms) {
  const ValueId logits = g.op("Mul", "sharpen", {g.input("x", {4, kWidth}), g.scalar(8)});
  const ValueId picked = g.op("Gather", "pick", {g.op("Softmax", "softmax", {logits}), g.integers({5, 0, 3})},
                              {{{"axis", int64_t{1}}}});
  EXPECT_GE(sqnr_in_fp16(g.op("Log", "log", {picked})), 100);
}

}  // namespace
}  // namespace octavo::testing
