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

}  // namespace octavo
