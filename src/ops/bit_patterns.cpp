// BitCast, Pack and Unpack. They came after kOpset, so they are spelled out as exact arithmetic.
#include <bit>
#include <cmath>
#include <numbers>

#include "ops/element_type.h"
#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

struct FloatFormat {
  explicit FloatFormat(DType dtype)
      : bits(static_cast<int>(size_of(dtype)) * 8),
        fraction(bits == 16   ? 10
                 : bits == 32 ? 23
                              : 52),
        unit(std::ldexp(1, fraction)),
        highest(std::ldexp(1, bits - fraction - 2) - 1),
        infinity((2 * highest + 1) * unit) {}

  int bits, fraction;
  double unit;      // One step of the exponent, in the bit pattern.
  double highest;   // The largest exponent. The smallest is 1 - highest.
  double infinity;  // Its bit pattern.
};

// As INT64. A NaN becomes the usual quiet one.
Expr pattern_of(const Expr& given) {
  const FloatFormat format(given.dtype());
  const Expr x = given.to(DType::kFloat64), size = x.op("Abs");
  const auto clipped = [&](const Expr& e) { return e.op("Clip", {1 - format.highest, format.highest}); };
  const auto power = [&](const Expr& e) { return x.matched(2).op("Pow", {e}); };
  // The nearest exponent is the right one or the next, however the logarithm rounds.
  const Expr nearest = clipped((size.op("Log") / std::numbers::ln2).op("Round"));
  const Expr exponent = clipped((size < power(nearest)).choose(nearest - 1, nearest));
  // A normal number's leading bit adds the 1 by which its exponent's field exceeds a subnormal's.
  const Expr finite = (exponent + (format.highest - 1)).to(DType::kInt64) * format.unit +
                      (size / power(exponent) * format.unit).to(DType::kInt64);
  const Expr magnitude = x.is_nan().choose(format.infinity + format.unit / 2,
                                           size.equals(INFINITY).choose(format.infinity, finite));
  return ((x < 0) | (1 / x < 0)).choose(magnitude + -std::ldexp(1, format.bits - 1), magnitude);
}

Expr float_with_pattern(const Expr& pattern, DType dtype) {
  const FloatFormat format(dtype);
  // For FP64, the mask saturates to what it should be.
  const Expr magnitude = pattern.op("BitwiseAnd", {std::ldexp(1, format.bits - 1) - 1});
  const Expr steps = (magnitude / format.unit - 1).op("Max", {0});
  const Expr significand = (magnitude - steps * format.unit).to(DType::kFloat64) / format.unit;
  const Expr finite =
      significand * significand.matched(2).op("Pow", {(steps + (1 - format.highest)).to(DType::kFloat64)});
  const Expr size = (magnitude < format.infinity)
                        .choose(finite, significand.equals(1).choose(finite.matched(INFINITY), NAN));
  return magnitude.equals(pattern).choose(size, -size).to(dtype);
}

void import_bit_cast(Import& node) {
  const Expr x = Expr::input(node, 0);
  const DType dtype = dtype_from_onnx(node.take_integer("to", 0));
  if (size_of(dtype) != size_of(x.dtype()))
    invalid(fmt::format("{} is not as wide as {}", describe(x.value()), name_of(dtype)));
  if (dtype == x.dtype()) return x.finish();
  const Expr pattern = is_float(x.dtype()) ? pattern_of(x) : x.to(DType::kInt64);
  (is_float(dtype) ? float_with_pattern(pattern, dtype) : pattern.to(dtype)).finish();
}

// A number as `count` digits, the least significant first, along the last axis.
struct Digits {
  int64_t base, count;

  Expr powers(const Expr& x) const {
    Extents all{1};
    while (std::ssize(all) < count) all.push_back(all.back() * base);
    return x.integers(all);
  }

  Expr split(const Expr& numbers) const {
    const Expr digits = (numbers.unsqueezed({-1}) / powers(numbers)).op("Mod", {numbers.integers({base})});
    return digits.reshaped_from(numbers.rank() - 1, {numbers.size(-1) * numbers.integers({count})});
  }

  // The last number may lack some digits.
  Expr join(const Expr& digits) const {
    const Expr each = digits.integers({count}), numbers = (digits.size(-1) + each - 1) / each;
    const Expr pads =
        digits.integers({0}).op("Concat", {numbers * each - digits.size(-1)}, {{{"axis", int64_t{0}}}});
    const Expr whole = digits.op("Pad", {pads, 0, digits.integers({digits.rank() - 1})});
    return (whole.reshaped_from(digits.rank() - 1, {numbers, each}) * powers(digits))
        .reduced("ReduceSum", {-1});
  }
};

// A group of codes is a number, whose bits follow those of the last group.
struct CodePacking {
  Digits codes, bits;
};

CodePacking take_packing(Import& node) {
  if (node.attributes.has("bits")) {
    const int64_t bits = node.take_integer("bits", 0);
    if (bits < 1 || bits > 8) invalid(fmt::format("its codes have {} bits", bits));
    return {{int64_t{1} << bits, 1}, {2, bits}};
  }
  const Digits codes{node.take_integer("radix", 0), node.take_integer("group_size", 0)};
  if (codes.base < 2 || codes.base > 256 || codes.count < 1)
    invalid("it needs bits, or a radix and a group_size");
  uint64_t groups = 1;
  for (int64_t i = 0; i < codes.count; ++i) {
    groups *= codes.base;
    if (groups > uint64_t{1} << 53) unsupported("groups of codes that take more than 53 bits");
  }
  return {codes, {2, static_cast<int64_t>(std::bit_width(groups - 1))}};
}

Digits word_of(DType dtype) {
  if (dtype != DType::kUInt8 && dtype != DType::kUInt32) invalid("its words must be uint8 or uint32");
  return {2, static_cast<int64_t>(size_of(dtype)) * 8};
}

void import_pack(Import& node) {
  const Expr x = Expr::input(node, 0);
  require_type(x.value(), DType::kUInt8);
  const CodePacking packing = take_packing(node);
  const DType dtype = dtype_from_onnx(node.take_integer("output_type", static_cast<int64_t>(DType::kUInt8)));
  const int axis = resolve_axis(node.take_integer("axis", -1), x.rank()), last = x.rank() - 1;
  const Expr bits = packing.bits.split(packing.codes.join(x.moved(axis, last).to(DType::kInt64)));
  word_of(dtype).join(bits).to(dtype).moved(last, axis).finish();
}

void import_unpack(Import& node) {
  const Expr x = Expr::input(node, 0), count = Expr::input(node, 1).as_count();
  const CodePacking packing = take_packing(node);
  const int axis = resolve_axis(node.take_integer("axis", -1), x.rank()), last = x.rank() - 1;
  const Expr bits = word_of(x.dtype()).split(x.moved(axis, last).to(DType::kInt64));
  const Expr codes = packing.codes.split(packing.bits.join(bits)).to(DType::kUInt8);
  codes.gathered(count.counting(), last).moved(last, axis).finish();
}

}  // namespace

void define_bit_patterns(Catalog& catalog) {
  catalog.push_back(spelled_out("BitCast", 1, import_bit_cast));
  catalog.push_back(spelled_out("Pack", 1, import_pack));
  catalog.push_back(spelled_out("Unpack", 2, import_unpack));
}

}  // namespace octavo
