// CumProd and LogCumSumExp, which came after kOpset. Each round joins every element with the one that is
// twice as far back as in the round before, so an axis of n elements takes log2(n) of them.
#include <numbers>

#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

struct Prefixes {
  Expr (*join)(const Expr&, const Expr&);
  bool reverse = false;
  std::optional<double> before_first;  // Of one that leaves each element out of its own result.

  Expr along(Expr x, int axis) const {
    const Dim size = x.value().shape[axis];
    const Expr positions = x.positions(axis), last = x.size(axis) - 1;
    const Expr done = reverse ? last - positions : positions;
    // The elements `distance` back, and where there are any.
    const auto earlier = [&](int64_t distance) {
      const Expr step = done.op("Min", {x.integers({distance})});
      return std::pair{x.gathered(reverse ? positions + step : positions - step, axis),
                       (done > x.integers({distance - 1})).along(axis, x.rank())};
    };
    for (int64_t distance = 1; distance < (size.is_constant() ? size.value() : kMaxExtent); distance *= 2) {
      const auto [others, exist] = earlier(distance);
      x = exist.choose(join(x, others), x);
    }
    if (!before_first) return x;
    const auto [others, exist] = earlier(1);
    return exist.choose(others, *before_first);
  }
};

void import_running_product(Import& node) {
  const Expr given = Expr::input(node, 0), x = given.widened(), axis = Expr::input(node, 1).as_count();
  require_number(x.value());
  require_rank(x.value(), 1, kAnyNumber);
  Prefixes products{[](const Expr& a, const Expr& b) { return a * b; }, node.take_integer("reverse", 0) != 0};
  if (node.take_integer("exclusive", 0) != 0) products.before_first = 1;
  if (const Tensor fixed = axis.value().constant)
    return products.along(x, resolve_axis(to_integers(fixed)[0], x.rank())).to(given.dtype()).finish();
  std::vector<ValueId> each;
  for (int i = 0; i < x.rank(); ++i) each.push_back(products.along(x, i).unsqueezed({0}).id());
  Expr(node, node.step("Concat", each, {{{"axis", int64_t{0}}}}))
      .gathered(axis, 0)
      .to(given.dtype())
      .finish();
}

// The first case is for two infinities, which have no difference.
Expr add_logarithms(const Expr& a, const Expr& b) {
  const Expr larger = a.op("Max", {b});
  return a.equals(b).choose(a + std::numbers::ln2,
                            larger + log_one_plus((a.op("Min", {b}) - larger).op("Exp")));
}

void import_running_log_sum(Import& node) {
  const Expr x = Expr::input(node, 0);
  require_float(x.value());
  const int axis = resolve_axis(node.take_integer("axis", 0), x.rank());
  Prefixes{add_logarithms}.along(x.widened(), axis).to(x.dtype()).finish();
}

}  // namespace

void define_prefixes(Catalog& catalog) {
  catalog.push_back(spelled_out("CumProd", 2, import_running_product));
  catalog.push_back(spelled_out("LogCumSumExp", 1, import_running_log_sum));
}

}  // namespace octavo
