// MatMulNBits, ONNX Runtime's product with weights of a few bits, which become floats.
#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// The codes lie as [N][blocks along K][the bytes of a block].
void import_few_bits(Import& node) {
  const int64_t depth = node.take_integer("K", 0), columns = node.take_integer("N", 0),
                bits = node.take_integer("bits", 4), block = node.take_integer("block_size", 0);
  node.take_integer("accuracy_level", 0);  // It only permits less.
  const auto is_size = [](int64_t size) { return size > 0 && size <= kMaxExtent; };
  if (!is_size(depth) || !is_size(columns) || !is_size(block) || block % 8 != 0)
    invalid("its sizes are impossible");
  if ((bits != 2 && bits != 4 && bits != 8) || node.has_input(4))
    unsupported("MatMulNBits with g_idx, or with other than 2, 4 or 8 bits");
  const int64_t blocks = divide_up(depth, block);
  const auto table = [&](size_t index, int64_t per_column) {
    const Value given = node.value(node.input(index));
    if (!given.constant) unsupported("MatMulNBits with computed weights");
    if (given.constant.size() % columns != 0 || given.constant.size() / columns != per_column)
      invalid(describe(given) + " does not fit K and N");
    return given.constant;
  };
  const auto code_at = [&](const Tensor& bytes, int64_t column, int64_t i) {
    const int byte = bytes.values<uint8_t>()[column * (bytes.size() / columns) + i * bits / 8];
    return static_cast<float>((byte >> (i * bits % 8)) & ((1 << bits) - 1));
  };
  require_type(node.value(node.input(1)), DType::kUInt8);
  const Tensor codes = table(1, blocks * block * bits / 8);
  const std::vector<float> scales = to_floats(table(2, blocks));
  std::vector<float> zeros(scales.size(), static_cast<float>(1 << (bits - 1)));
  if (node.has_input(3) && node.value(node.input(3)).dtype == DType::kUInt8) {
    const Tensor packed = table(3, divide_up(blocks * bits, 8));
    for (int64_t i = 0; i < std::ssize(zeros); ++i) zeros[i] = code_at(packed, i / blocks, i % blocks);
  } else if (node.has_input(3)) {
    zeros = to_floats(table(3, blocks));
  }

  const Tensor weights(DType::kFloat32, {columns, depth});
  float* weight = weights.values<float>().data();
  for (int64_t n = 0; n < columns; ++n)
    for (int64_t k = 0; k < depth; ++k)
      *weight++ = (code_at(codes, n, k) - zeros[n * blocks + k / block]) * scales[n * blocks + k / block];
  const ValueId matrix =
      node.constant("weights", transposed(cast(weights, node.value(node.input(0)).dtype), {1, 0}));
  const Expr y(node, node.main_step("MatMul", {node.input(0), matrix}));
  (node.has_input(5) ? y + Expr::input(node, 5) : y).finish();
}

}  // namespace

void define_few_bit_product(Catalog& catalog) {
  catalog.push_back(spelled_out("com.microsoft.MatMulNBits", 6, import_few_bits));
}

}  // namespace octavo
