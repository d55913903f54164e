#include "ops/expression.h"

#include <cmath>
#include <numeric>

#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {

Expr Expr::op(std::string_view name, std::initializer_list<Expr> others, Attributes with) const {
  std::vector<ValueId> arguments{id_};
  for (const Expr& other : others) arguments.push_back(matched(other).id_);
  return {*node_, node_->step(name, std::move(arguments), std::move(with))};
}

Expr Expr::matched(const Expr& other) const {
  if (other.node_ != nullptr) return other;
  const Tensor number(DType::kFloat64, {});
  number.values<double>()[0] = other.number_;
  return {*node_, node_->constant("constant", cast(number, dtype()))};
}

Expr Expr::combine(std::string_view name, const Expr& a, const Expr& b) {
  return (a.node_ != nullptr ? a : b.matched(a)).op(name, {b});
}

Expr Expr::choose(const Expr& yes, const Expr& no) const {
  const Expr& tensor = yes.node_ != nullptr ? yes : no;
  return op("Where", {tensor.matched(yes), tensor.matched(no)});
}

Expr Expr::size(int axis) const { return {*node_, size_along(*node_, id_, axis)}; }

Expr Expr::positions(int axis) const { return {*node_, positions_along(*node_, id_, axis)}; }

Expr Expr::as_count() const {
  require_scalar(value());
  return (rank() == 0 ? *this : op("Squeeze")).to(DType::kInt64);
}

Expr Expr::unsqueezed(const Extents& axes) const {
  return axes.empty() ? *this : Expr(*node_, unsqueeze(*node_, id_, axes));
}

Expr Expr::along(int axis, int rank) const {
  Extents after(rank - 1 - axis);
  std::iota(after.begin(), after.end(), 1);
  return unsqueezed(after);
}

Expr Expr::moved(int from, int to) const {
  Extents order(rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return {*node_, permute(*node_, id_, order)};
}

Expr Expr::reshaped_from(int first, std::initializer_list<Expr> sizes) const {
  std::vector<ValueId> all;
  for (int axis = 0; axis < first; ++axis) all.push_back(size(axis).id_);
  for (const Expr& part : sizes) all.push_back(part.id_);
  return {*node_, reshape_to(*node_, id_, std::move(all))};
}

Expr Expr::reduced(std::string_view name, const Extents& axes, bool keep) const {
  Attributes with{{{"keepdims", int64_t{keep}}}};
  return axes.empty() ? op(name, {}, std::move(with)) : op(name, {integers(axes)}, std::move(with));
}

// The quotient makes up for what rounding the sum has lost.
Expr log_one_plus(const Expr& x) {
  const Expr sum = x + 1;
  return (sum.equals(1) | x.equals(INFINITY)).choose(x, sum.op("Log") * (x / (sum - 1)));
}

}  // namespace octavo
