// The rarer functions of one tensor, spelled out in those of base/numerics.h. They fuse and run on every
// device, and each formula keeps its relative error near zero and does not overflow before its result does.
#include <cmath>
#include <numbers>

#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

// Its square fits FP32, and 1 is nothing beside it even in FP64.
constexpr double kHugeArgument = 1e18;

// tan(a / 2) from tan(a).
Expr half_tangent(const Expr& t) { return t / ((t * t + 1).op("Sqrt") + 1); }

// Three halvings leave |t| < 0.2, where each term of Taylor's series gains more than 4.6 bits.
Expr arc_tangent(const Expr& x) {
  const Expr t = half_tangent(half_tangent(half_tangent(x.op("Clip", {-kHugeArgument, kHugeArgument}))));
  const Expr square = t * t;
  const auto coefficient = [](int k) { return (k % 2 == 0 ? 8.0 : -8.0) / (2 * k + 1); };
  const int last = x.dtype() == DType::kFloat64 ? 10 : 4;
  Expr sum = coefficient(last);
  for (int k = last - 1; k >= 0; --k) sum = square * sum + coefficient(k);
  return t * sum;
}

Expr arc_sine(const Expr& x) { return arc_tangent(x / ((1 - x) * (x + 1)).op("Sqrt")); }

Expr arc_cosine(const Expr& x) { return arc_tangent(((1 - x) / (x + 1)).op("Sqrt")) * 2; }

Expr plain_tangent(const Expr& x) { return x.op("Sin") / x.op("Cos"); }

Expr hyperbolic_cosine(const Expr& x) {
  const Expr root = (x.op("Abs") * 0.5).op("Exp");
  const Expr half = root * 0.5 * root;
  return half + 0.25 / half;
}

Expr hyperbolic_sine(const Expr& x) { return x.op("Tanh") * hyperbolic_cosine(x); }

// Both area functions tend to log(2 x).
Expr area_unless_huge(const Expr& x, const Expr& area) {
  return (x > kHugeArgument).choose(x.op("Log") + std::numbers::ln2, area);
}

Expr area_sine(const Expr& x) {
  const Expr size = x.op("Abs");
  const Expr area = area_unless_huge(size, log_one_plus(size + size * half_tangent(size)));
  return (x < 0).choose(-area, area);
}

Expr area_cosine(const Expr& x) {
  const Expr excess = x - 1;
  return area_unless_huge(x, log_one_plus(excess + excess.op("Sqrt") * (x + 1).op("Sqrt")));
}

Expr area_tangent(const Expr& x) { return (log_one_plus(x) - log_one_plus(-x)) * 0.5; }

// Kahan's: the logarithm tells what argument the rounded exponential really has.
Expr exp_minus_one(const Expr& x) {
  const Expr power = x.op("Exp");
  const Expr rough = power - 1;
  return power.equals(1).choose(x, (x.op("Abs") < 1).choose(rough * (x / power.op("Log")), rough));
}

template <Expr (*kFormula)(const Expr&)>
void import_formula(Import& node) {
  const Expr x = Expr::input(node, 0);
  require_float(x.value());
  kFormula(x.widened()).to(x.dtype()).finish();
}

// Zero and NaN stay as they are.
void import_sign(Import& node) {
  const Expr x = Expr::input(node, 0);
  (x > 0).choose(1, (x < 0).choose(-1, x)).finish();
}

void import_shrink(Import& node) {
  const Expr given = Expr::input(node, 0);
  require_number(given.value());
  const Expr x = is_float(given.dtype()) ? given.widened() : given.to(DType::kFloat64);
  const double limit = node.take_real("lambd", 0.5F), bias = node.take_real("bias", 0);
  (x < -limit).choose(x + bias, (x > limit).choose(x - bias, 0)).to(given.dtype()).finish();
}

}  // namespace

void define_elementary(Catalog& catalog) {
  catalog.insert(catalog.end(), {
                                    spelled_out("Acos", 1, import_formula<arc_cosine>),
                                    spelled_out("Acosh", 1, import_formula<area_cosine>),
                                    spelled_out("Asin", 1, import_formula<arc_sine>),
                                    spelled_out("Asinh", 1, import_formula<area_sine>),
                                    spelled_out("Atan", 1, import_formula<arc_tangent>),
                                    spelled_out("Atanh", 1, import_formula<area_tangent>),
                                    spelled_out("Cosh", 1, import_formula<hyperbolic_cosine>),
                                    spelled_out("Expm1", 1, import_formula<exp_minus_one>),
                                    spelled_out("Log1p", 1, import_formula<log_one_plus>),
                                    spelled_out("Shrink", 1, import_shrink),
                                    spelled_out("Sign", 1, import_sign),
                                    spelled_out("Sinh", 1, import_formula<hyperbolic_sine>),
                                    spelled_out("Tan", 1, import_formula<plain_tangent>),
                                });
}

}  // namespace octavo
