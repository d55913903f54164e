// Compensated rounding, and what it is made of.
#include "quantize/weights.h"

#include <cmath>

#include "ops/evaluate.h"
#include "quantize/linear_algebra.h"
#include "quantize/net.h"

namespace octavo {
namespace {

Matrix matrix_of(const Tensor& tensor) {
  return {tensor.values<float>().data(), tensor.shape()[0], tensor.shape()[1], tensor.shape()[1]};
}

TEST(LinearAlgebra, MultipliesAtTheEdgesOfTilesAndBlocks) {
  Net net;
  for (const auto& [rows, depth, columns] : {std::array{1, 1, 1}, {7, 257, 17}, {193, 3, 33}}) {
    const Tensor a = net.normal({depth, rows}), b = net.normal({depth, columns}),
                 start = net.normal({rows, columns});
    const Tensor sums = start.clone();
    add_product(matrix_of(sums), -2, matrix_of(a).transposed(), matrix_of(b));
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) {
        double expected = matrix_of(start).at(i, j);
        for (int k = 0; k < depth; ++k) expected -= 2.0 * matrix_of(a).at(k, i) * matrix_of(b).at(k, j);
        ASSERT_NEAR(matrix_of(sums).at(i, j), expected, 1e-3);
      }
    }
  }
}

TEST(LinearAlgebra, TheCholeskyFactorGivesTheMatrixBack) {
  Net net;
  for (const int size : {1, 9, 401}) {
    const Tensor rows = net.normal({2 * size, size}), square(DType::kFloat32, {size, size});
    add_product(matrix_of(square), 0.5F / size, matrix_of(rows).transposed(), matrix_of(rows),
                Entries::kUpper);
    const Tensor factor = square.clone();
    const Matrix u = matrix_of(factor);
    factor_cholesky(u);
    for (int i = 0; i < size; ++i) {
      for (int j = i; j < size; ++j) {
        double sum = 0;
        for (int k = 0; k <= i; ++k) sum += u.at(k, i) * u.at(k, j);
        ASSERT_NEAR(sum, matrix_of(square).at(i, j), 1e-4);
      }
    }
  }
}

std::vector<std::vector<float>> values_of(const RowSample& sample, int width) {
  std::vector<std::vector<float>> rows;
  for (const uint16_t* row : sample.rows()) {
    rows.emplace_back();
    for (int i = 0; i < width; ++i) rows.back().push_back(RowSample::widen(row[i]));
  }
  return rows;
}

TEST(RowSample, IsBoundedAndTheSameInAnyOrder) {
  Net net;
  const std::vector<Tensor> inputs{net.normal({1, 30, 4}), net.normal({1, 3, 4}), net.normal({1, 50, 4})};
  RowSample forwards(4, {}, 16), backwards(4, {}, 16);
  for (size_t i = 0; i < inputs.size(); ++i) {
    forwards.add(inputs[i], seed_of({{"x", inputs[i]}}));
    backwards.add(inputs[2 - i], seed_of({{"x", inputs[2 - i]}}));
  }
  EXPECT_EQ(forwards.rows().size(), 16);
  EXPECT_EQ(values_of(forwards, 4), values_of(backwards, 4));
}

TEST(RowSample, TakesWindowsWithTheirPadding) {
  RowSample sample(1, Window{{1, 2}, {1, 2}, {1, 2}, {0, 1}, {0, 1}}, 16);
  sample.add(float_tensor({1, 1, 5, 1}, {1, 2, 3, 4, 5}), 0);
  using Row = std::vector<float>;
  EXPECT_THAT(values_of(sample, 2), testing::UnorderedElementsAre(Row{0, 2}, Row{2, 4}, Row{4, 0}));
}

TEST(RowSample, LeavesOutPaddedTokens) {
  const Tensor tokens = float_tensor({1, 4, 1}, {1, 2, 3, 4});
  Batch inputs{{"ids", integer_tensor({1, 4}, {1, 7, 0, 0})},
               {"types", integer_tensor({1, 4}, {0, 0, 1, 1})}};
  EXPECT_TRUE(real_tokens(inputs, tokens).empty());
  inputs["mask"] = integer_tensor({1, 4}, {1, 1, 1, 0});
  RowSample sample(1, {}, 16);
  sample.add(tokens, 0, real_tokens(inputs, tokens));
  using Row = std::vector<float>;
  EXPECT_THAT(values_of(sample, 1), testing::UnorderedElementsAre(Row{1}, Row{2}, Row{3}));
}

// All of its elements are nearly the same, around a mean of 3.
Batch alike_input(Net& net, const Extents& shape) {
  return {{"x", net.normal(shape, 0.1F, to_floats(net.normal({}, 1, 3))[0])}};
}

// Quantizes only the weights of node 0, with or without having seen such inputs.
Graph with_rounded_weights(Net& net, const Extents& shape, bool compensated) {
  Graph graph = net.graph;
  const RowSamples samples = make_row_samples(graph, {0});
  for (int i = 0; i < 400; ++i) {
    const Batch batch = alike_input(net, shape);
    samples.at(0)->add(shape.size() == 4 ? transposed(batch.at("x"), {0, 2, 3, 1}) : batch.at("x"),
                       seed_of(batch));
  }
  const size_t channels = shape[1];
  const SeenInput input{samples.at(0).get(),
                        std::vector<float>(channels, 1),
                        std::vector<float>(channels),
                        {DType::kInt8, 1.0F / 16, 0},
                        std::vector<double>(channels, 1)};
  quantize_weights(graph, {{0, {}, compensated ? std::optional(input) : std::nullopt}});
  return graph;
}

TEST(Weights, ErrorsMakeUpForOneAnotherInEveryKindOfProduct) {
  for (const std::string kind : {"MatMul", "Gemm", "Conv", "grouped", "depthwise", "ConvTranspose"}) {
    Net net;
    const Extents shape = kind == "MatMul" || kind == "Gemm" ? Extents{1, 32} : Extents{1, 32, 4, 4};
    const ValueId x = net.input("x", shape);
    const auto weights = [&](const Extents& size) { return net.graph.add_constant("w", net.normal(size)); };
    if (kind == "MatMul") {
      net.graph.add_output(net.linear("product", x, 24));
    } else if (kind == "Gemm") {
      net.graph.add_output(net.op(kind, "product", {x, weights({24, 32})}, {{{"transB", int64_t{1}}}}));
    } else if (kind == "ConvTranspose") {
      net.graph.add_output(net.op(kind, "product", {x, weights({32, 5, 2, 2})},
                                  {{{"strides", Extents{2, 2}}, {"group", int64_t{2}}}}));
    } else {
      net.graph.add_output(net.conv("product", x, 32, 3, kind == "Conv" ? 1 : kind == "grouped" ? 4 : 32));
    }
    std::vector<Batch> unseen(8);
    for (Batch& batch : unseen) batch = alike_input(net, shape);
    EXPECT_GT(sqnr_db(net.graph, with_rounded_weights(net, shape, true), unseen),
              sqnr_db(net.graph, with_rounded_weights(net, shape, false), unseen) + 5)
        << kind;
  }
}

TEST(Weights, ZerosStayZero) {
  Net net;
  const Extents shape{1, 8, 4, 4};
  net.graph.add_output(net.conv("conv", net.input("x", shape), 8));
  const std::span<float> exact = net.graph.constant(net.graph.find_value("conv_w")).values<float>();
  for (size_t i = 0; i < exact.size(); i += 2) exact[i] = 0;
  const Graph graph = with_rounded_weights(net, shape, true);
  const std::vector<float> rounded = to_floats(weight_values(graph, node_named(graph, "conv").input(1)));
  for (size_t i = 0; i < exact.size(); i += 2) EXPECT_EQ(rounded[i], 0);
}

}  // namespace
}  // namespace octavo
