#include "ops/wide_quantizer.h"

#include <cmath>
#include <functional>

#include "ops/element_type.h"
#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

bool is_16bit_integer(DType dtype) { return dtype == DType::kInt16 || dtype == DType::kUInt16; }

using GridFormula = std::function<Expr(const Expr& x, const Expr& scale, const Expr& zero_point)>;

// The formula in FP32, with the node's scales and zero points lined up against `x`.
Expr on_grid(Import& node, Expr x, const GridFormula& formula) {
  const int64_t block = node.take_integer("block_size", 0), given_axis = node.take_integer("axis", 1);
  const Value input = x.value(), scale = node.value(node.input(1));
  if (block < 0 || block > kMaxExtent) invalid(fmt::format("its block_size is {}", block));
  const auto lined_up = [&](const std::function<Expr(const Expr&)>& spread) {
    const auto parameter = [&](size_t index) { return spread(Expr::input(node, index).to(DType::kFloat32)); };
    return formula(x.to(DType::kFloat32), parameter(1), node.has_input(2) ? parameter(2) : 0);
  };
  if (product(scale.shape) == Dim(1))
    return lined_up([](const Expr& single) { return single.reshaped_from(0, {}); });
  const int axis = resolve_axis(given_axis, input.rank());
  require_rank(scale, block == 0 ? 1 : input.rank(), block == 0 ? 1 : input.rank());
  if (block == 0) return lined_up([&](const Expr& vector) { return vector.along(axis, input.rank()); });

  // With an axis for the blocks, nothing is repeated, so even large weights fold.
  if (input.shape[axis] == scale.shape[axis] * block) {
    const Expr shape = x.op("Shape"), after = x.op("Shape", {}, {{{"start", int64_t{axis + 1}}}});
    x = x.reshaped_from(axis, {Expr::input(node, 1).size(axis), x.integers({block}), after});
    return lined_up([&](const Expr& blocks) { return blocks.unsqueezed({axis + 1}); })
        .reshaped_from(0, {shape});
  }
  const Expr which = x.positions(axis) / x.integers({block});
  return lined_up([&](const Expr& blocks) { return blocks.gathered(which, axis); });
}

// ONNX Runtime's product with weights of a few bits: [N][blocks along K][the bytes of a block].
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

bool spell_wide_quantize(Import& node) {
  const DType given = node.has_input(2) ? node.value(node.input(2)).dtype : DType::kUInt8;
  const int64_t stated = node.attributes.integer("output_dtype", 0);
  const StoredType type = stored_type_from_onnx(stated != 0 ? stated : static_cast<int64_t>(given));
  if (type.bits == 8 && node.attributes.integer("block_size", 0) == 0) return false;
  if (!is_8bit(type.held_as) && !is_16bit_integer(type.held_as))
    unsupported(fmt::format("quantizing to {}", name_of(type.held_as)));
  node.take_integer("output_dtype", 0);
  const double codes = std::ldexp(1, type.bits), lowest = is_signed_integer(type.held_as) ? -codes / 2 : 0;
  const Expr steps =
      on_grid(node, Expr::input(node, 0), [](const Expr& x, const Expr& scale, const Expr& zero_point) {
        return (x / scale).op("Round") + zero_point;
      });
  node.finish("Cast", {steps.op("Clip", {lowest, lowest + codes - 1}).id()},
              {{{"to", static_cast<int64_t>(type.held_as)}}});
  return true;
}

bool spell_wide_dequantize(Import& node) {
  // Codes that have just been made need never be stored as integers.
  ValueId codes = node.input(0);
  const Node* narrowing = node.graph().producer(codes, "Cast");
  const Node* clip = narrowing ? node.graph().producer(narrowing->input(0), "Clip") : nullptr;
  const bool fresh = clip != nullptr && clip->notes.origins == narrowing->notes.origins;
  if (fresh) codes = narrowing->input(0);
  if (!fresh && !is_16bit_integer(node.value(codes).dtype) && node.attributes.integer("block_size", 0) == 0)
    return false;
  require_float(node.value(node.input(1)));
  on_grid(node, {node, codes},
          [](const Expr& x, const Expr& scale, const Expr& zero_point) { return (x - zero_point) * scale; })
      .to(node.value(node.input(1)).dtype)
      .finish();
  return true;
}

void define_wide_quantizers(Catalog& catalog) {
  catalog.push_back(spelled_out("com.microsoft.MatMulNBits", 6, import_few_bits));
}

}  // namespace octavo
