// BitwiseAnd, BitwiseOr, BitwiseXor, BitwiseNot and BitShift.
#include "ops/arithmetic.h"
#include "ops/element_type.h"
#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

enum class BitRule { kAnd, kOr, kXor, kNot, kShift };

void infer_bitwise(Inference& node) {
  const Value &a = *node.inputs[0], &b = *node.inputs.back();
  if (is_float(a.dtype) || a.dtype == DType::kBool) invalid(describe(a) + " must hold integers");
  require_type(b, a.dtype);
  set_output(node, a.dtype, broadcast(a.shape, b.shape, node.assumptions));
}

bool shifts_left(const Attributes& attributes) {
  const std::string direction = attributes.text("direction", "");
  if (direction != "LEFT" && direction != "RIGHT") invalid("there is no direction " + quote(direction));
  return direction == "LEFT";
}

// Storing the result drops the bits beyond its type.
template <BitRule kRule>
void reference_bitwise(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Extents& shape = outputs[0].shape();
  const Tensor left = broadcast_to(cast(inputs[0], DType::kUInt64), shape).clone();
  const Tensor right = broadcast_to(cast(inputs.back(), DType::kUInt64), shape);
  const bool up = kRule == BitRule::kShift && shifts_left(attributes);
  const std::span<uint64_t> a = left.values<uint64_t>(), b = right.values<uint64_t>();
  for (size_t i = 0; i < a.size(); ++i) {
    if (kRule == BitRule::kAnd) a[i] &= b[i];
    if (kRule == BitRule::kOr) a[i] |= b[i];
    if (kRule == BitRule::kXor) a[i] ^= b[i];
    if (kRule == BitRule::kNot) a[i] = ~a[i];
    if (kRule == BitRule::kShift) a[i] = b[i] >= 64 ? 0 : up ? a[i] << b[i] : a[i] >> b[i];
  }
  store(left, outputs[0]);
}

void infer_shift(Inference& node) {
  shifts_left(node.attributes);
  infer_bitwise(node);
}

// At kOpset only unsigned integers shift.
void import_shift(Import& node) {
  const Expr x = Expr::input(node, 0), amount = Expr::input(node, 1);
  if (!is_signed_integer(x.dtype())) return node.keep();
  require_type(amount.value(), x.dtype());
  const Attributes direction{{{"direction", node.take_text("direction", "")}}};
  const auto shifted = [&](const Expr& bits) {
    return bits.to(DType::kUInt64).op("BitShift", {amount.to(DType::kUInt64)}, direction).to(x.dtype());
  };
  if (shifts_left(direction)) return shifted(x).finish();
  (x < 0).choose(shifted(x.op("BitwiseNot")).op("BitwiseNot"), shifted(x)).finish();
}

}  // namespace

void define_bitwise(Catalog& catalog) {
  using enum BitRule;
  constexpr QuantRole kRole = QuantRole::kFloat;
  catalog.insert(
      catalog.end(),
      {
          {{"BitwiseAnd", 2, 2, kRole, infer_bitwise, reference_bitwise<kAnd>}},
          {{"BitwiseOr", 2, 2, kRole, infer_bitwise, reference_bitwise<kOr>}},
          {{"BitwiseXor", 2, 2, kRole, infer_bitwise, reference_bitwise<kXor>}},
          {{"BitwiseNot", 1, 1, kRole, infer_bitwise, reference_bitwise<kNot>}},
          {{"BitShift", 2, 2, kRole, infer_shift, reference_bitwise<kShift>, import_shift}, "direction"},
      });
}

}  // namespace octavo
