// Formulas for import hooks. Each operation adds a node, so `(x * x + 1).op("Sqrt")` adds three.
#pragma once

#include <initializer_list>

#include "ops/import.h"

namespace octavo {

class Expr {
 public:
  Expr(Import& node, ValueId id) : node_(&node), id_(id) {}
  // A plain number, which takes the type of the tensor that it meets.
  Expr(double number) : number_(number) {}
  static Expr input(Import& node, size_t index) { return {node, node.input(index)}; }

  ValueId id() const { return id_; }
  Value value() const { return node_->value(id_); }
  DType dtype() const { return value().dtype; }
  int rank() const { return value().rank(); }

  // A node with this as its first input.
  Expr op(std::string_view name, std::initializer_list<Expr> others = {}, Attributes with = {}) const;
  Expr to(DType type) const { return {*node_, node_->cast_to(id_, type)}; }
  // FP16 becomes FP32, since the steps of a formula may need more than its result does.
  Expr widened() const { return dtype() == DType::kFloat16 ? to(DType::kFloat32) : *this; }
  // `other` as a tensor: a plain number becomes a scalar of this one's type.
  Expr matched(const Expr& other) const;
  Expr integers(const Extents& values) const { return {*node_, node_->integers("integers", values)}; }

  Expr equals(const Expr& other) const { return op("Equal", {other}); }
  Expr is_nan() const { return equals(*this).op("Not"); }
  // Of truth values. One of the two must be a tensor.
  Expr choose(const Expr& yes, const Expr& no) const;

  // As a vector of one element.
  Expr size(int axis) const;
  // 0, 1, ... as long as that axis.
  Expr positions(int axis) const;
  // Of a tensor of one element: that, as an INT64 scalar.
  Expr as_count() const;
  // Of such a count: 0, 1, ... up to it.
  Expr counting() const { return matched(0).op("Range", {*this, 1}); }
  Expr unsqueezed(const Extents& axes) const;
  // Of a vector: it along `axis` of a tensor with `rank` axes, to which it then broadcasts.
  Expr along(int axis, int rank) const;
  // Axis `from` becomes axis `to`, and the others keep their order. Both count from the start.
  Expr moved(int from, int to) const;
  // The axes from `first` on give way to `sizes`, which are INT64 vectors.
  Expr reshaped_from(int first, std::initializer_list<Expr> sizes) const;
  Expr gathered(const Expr& indices, int64_t axis) const {
    return op("Gather", {indices}, {{{"axis", axis}}});
  }
  // Over all axes, if there are none.
  Expr reduced(std::string_view name, const Extents& axes, bool keep = false) const;

  // Makes it the node's result, and refuses the attributes that the hook has not taken.
  void finish(size_t output = 0) const { node_->finish("Identity", {id_}, node_->attributes, output); }

  friend Expr operator+(const Expr& a, const Expr& b) { return combine("Add", a, b); }
  friend Expr operator-(const Expr& a, const Expr& b) { return combine("Sub", a, b); }
  friend Expr operator*(const Expr& a, const Expr& b) { return combine("Mul", a, b); }
  friend Expr operator/(const Expr& a, const Expr& b) { return combine("Div", a, b); }
  friend Expr operator<(const Expr& a, const Expr& b) { return combine("Less", a, b); }
  friend Expr operator>(const Expr& a, const Expr& b) { return combine("Less", b, a); }
  friend Expr operator&(const Expr& a, const Expr& b) { return combine("And", a, b); }
  friend Expr operator|(const Expr& a, const Expr& b) { return combine("Or", a, b); }
  Expr operator-() const { return op("Neg"); }

 private:
  static Expr combine(std::string_view name, const Expr& a, const Expr& b);

  Import* node_ = nullptr;  // Null for a plain number.
  ValueId id_ = kNone;
  double number_ = 0;
};

// log(1 + x), without the loss of a small x.
Expr log_one_plus(const Expr& x);

}  // namespace octavo
