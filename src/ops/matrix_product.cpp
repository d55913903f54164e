// Gemm, MatMul, MatMulInteger and FusedMatMul.
#include <numeric>

#include "ops/arithmetic.h"
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

const char* const kInnerSizes = "the inner sizes of its matrices to agree";

Shape multiplied_shape(Inference& node) {
  require_rank(*node.inputs[0], 1, kAnyNumber);
  require_rank(*node.inputs[1], 1, kAnyNumber);
  const Shape& a = node.inputs[0]->shape;
  const Shape& b = node.inputs[1]->shape;
  agree(a.back(), b[b.size() > 1 ? b.size() - 2 : 0], node.assumptions, kInnerSizes);
  const auto batch = [](const Shape& shape) {
    return shape.size() > 2 ? Shape(shape.begin(), shape.end() - 2) : Shape();
  };
  Shape shape = broadcast(batch(a), batch(b), node.assumptions);
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

void infer_matmul(Inference& node) {
  require_number(*node.inputs[0]);
  require_type(*node.inputs[1], node.inputs[0]->dtype);
  set_output(node, node.inputs[0]->dtype, multiplied_shape(node));
}

// A vector of zero points for the left matrix has one for each row.
bool is_per_row(size_t index, int zero_point_rank, int rank) {
  return index == 0 && zero_point_rank == 1 && rank > 1;
}

void infer_integer_matmul(Inference& node) {
  set_output(node, DType::kInt32, multiplied_shape(node));
  for (size_t index = 0; index < 2; ++index) {
    const Value& codes = *node.inputs[index];
    if (!is_8bit(codes.dtype)) invalid(describe(codes) + " must be int8 or uint8");
    if (!optional_input(node, index + 2)) continue;
    Value zero_point = *node.inputs[index + 2];
    require_type(zero_point, codes.dtype);
    if (is_per_row(index, zero_point.rank(), codes.rank())) zero_point.shape.emplace_back(1);
    require_broadcasts_to(zero_point, codes.shape, node.assumptions);
  }
}

void infer_gemm(Inference& node) {
  const Value& a = *node.inputs[0];
  const Value& b = *node.inputs[1];
  require_number(a);
  require_type(b, a.dtype);
  require_rank(a, 2, 2);
  require_rank(b, 2, 2);
  // Refuse other types now, and not when it runs.
  node.attributes.real("alpha", 1);
  node.attributes.real("beta", 1);
  const int rows = node.attributes.integer("transA", 0) != 0 ? 1 : 0;
  const int columns = node.attributes.integer("transB", 0) != 0 ? 0 : 1;
  agree(a.shape[1 - rows], b.shape[1 - columns], node.assumptions, kInnerSizes);
  set_output(node, a.dtype, {a.shape[rows], b.shape[columns]});
  if (const Value* bias = optional_input(node, 2)) {
    require_type(*bias, a.dtype);
    require_broadcasts_to(*bias, node.outputs[0].shape, node.assumptions);
  }
}

// The product of two tensors as MatMul has it, each less an optional zero point.
std::vector<double> multiply(const Tensor& a, const Tensor& b, const Extents& result,
                             const Tensor& a_zero = {}, const Tensor& b_zero = {}) {
  const int64_t rows = a.rank() > 1 ? a.shape()[a.rank() - 2] : 1;
  const int64_t depth = a.shape().back();
  const int64_t columns = b.rank() > 1 ? b.shape().back() : 1;
  const Extents batch(result.begin(), result.end() - (a.rank() > 1 ? 1 : 0) - (b.rank() > 1 ? 1 : 0));
  const auto batch_strides = [&](const Tensor& matrices) {
    Extents shape = batch;
    shape.insert(shape.end(), matrices.shape().end() - std::min(matrices.rank(), 2), matrices.shape().end());
    Extents strides = broadcast_view(matrices, shape).strides;
    strides.resize(batch.size());
    return strides;
  };
  const Extents a_strides = batch_strides(a);
  const Extents b_strides = batch_strides(b);
  const std::vector<double> left = centered(a, a_zero);
  const std::vector<double> right = centered(b, b_zero);
  std::vector<double> sums(element_count(result));
  double* row = sums.data();
  Extents index(batch.size(), 0);
  do {
    const double* x = left.data() + offset_of(index, a_strides);
    const double* w = right.data() + offset_of(index, b_strides);
    for (int64_t m = 0; m < rows; ++m, row += columns) {
      for (int64_t k = 0; k < depth; ++k) {
        const double factor = x[m * depth + k];
        for (int64_t n = 0; n < columns; ++n) row[n] += factor * w[k * columns + n];
      }
    }
  } while (next_index(index, batch));
  return sums;
}

void reference_matmul(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  Tensor a_zero = optional_input(inputs, 2);
  if (a_zero && is_per_row(0, a_zero.rank(), inputs[0].rank())) a_zero = a_zero.reshaped({a_zero.size(), 1});
  store(multiply(inputs[0], inputs[1], outputs[0].shape(), a_zero, optional_input(inputs, 3)), outputs[0]);
}

void reference_gemm(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const auto matrix = [&](size_t index, const char* flag) {
    return attributes.integer(flag, 0) != 0 ? transposed(inputs[index], {1, 0}) : inputs[index];
  };
  std::vector<double> y = multiply(matrix(0, "transA"), matrix(1, "transB"), outputs[0].shape());
  const double alpha = attributes.real("alpha", 1);
  for (double& element : y) element *= alpha;
  if (const Tensor bias = optional_input(inputs, 2)) {
    const double beta = attributes.real("beta", 1);
    const std::vector<double> addends = to_doubles(broadcast_to(bias, outputs[0].shape()));
    for (size_t i = 0; i < y.size(); ++i) y[i] += beta * addends[i];
  }
  store(std::move(y), outputs[0]);
}

// Since opset 29 the first input may have any rank.
void import_gemm(Import& node) {
  const Value a = node.value(node.input(0));
  if (a.rank() == 2 || a.rank() == 0 || node.opset() < 29) return node.keep();
  require_rank(node.value(node.input(1)), 2, 2);
  const auto factor = [&](size_t index, const std::string& flag) {
    Extents order(node.value(node.input(index)).rank());
    std::iota(order.begin(), order.end(), 0);
    if (node.take_integer(flag, 0) != 0 && order.size() > 1) std::swap(order[order.size() - 2], order.back());
    return permute(node, node.input(index), order);
  };
  const auto scaled = [&](ValueId x, float by) {
    if (by == 1) return x;
    if (!is_float(a.dtype)) unsupported("alpha or beta in a Gemm of integers that are no matrix");
    return node.step("Mul", {x, node.scalar(by, x)});
  };
  const ValueId product = node.main_step("MatMul", {factor(0, "transA"), factor(1, "transB")});
  ValueId y = scaled(product, node.take_real("alpha", 1));
  if (const float beta = node.take_real("beta", 1); node.has_input(2) && beta != 0) {
    std::vector<Assumption> made_again_by_the_add;
    require_broadcasts_to(node.value(node.input(2)), node.value(y).shape, made_again_by_the_add);
    y = node.step("Add", {y, scaled(node.input(2), beta)});
  }
  node.finish("Identity", {y}, node.attributes);
}

// Either input may first have its leading axis moved behind its batch, and then its matrices transposed.
void import_fused(Import& node) {
  for (const size_t index : {0, 1}) {
    const std::string side = index == 0 ? "A" : "B";
    const bool rotated = node.take_integer("transBatch" + side, 0) != 0;
    const bool flipped = node.take_integer("trans" + side, 0) != 0;
    Extents order(node.value(node.input(index)).rank());
    if (order.size() < 2) continue;
    std::iota(order.begin(), order.end(), 0);
    if (rotated) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (flipped) std::swap(order[order.size() - 2], order.back());
    node.inputs[index] = permute(node, node.input(index), order);
  }
  const float alpha = node.take_real("alpha", 1);
  const ValueId y = node.main_step("MatMul", node.inputs, node.attributes);
  node.finish("Mul", {y, node.scalar(alpha, y)});
}

}  // namespace

void define_matrix_products(Catalog& catalog) {
  catalog.push_back({{"Gemm", 2, 3, QuantRole::kProduct, infer_gemm, reference_gemm, import_gemm},
                     "alpha beta transA transB"});
  catalog.push_back({{"MatMul", 2, 2, QuantRole::kProduct, infer_matmul, reference_matmul}});
  catalog.push_back({{"MatMulInteger", 2, 4, QuantRole::kProduct, infer_integer_matmul, reference_matmul}});
  catalog.push_back(spelled_out("com.microsoft.FusedMatMul", 2, import_fused));
}

}  // namespace octavo
