// Symbolic sizes. A Dim is a polynomial over the model's free dimensions and over floor divisions, minima
// and maxima of other Dims. It is kept in a normal form, so == proves equality, while != proves nothing.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "octavo/tensor.h"

namespace octavo {

// A size for each free dimension.
using Bindings = std::map<std::string, int64_t>;

class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}
  static Dim symbol(const std::string& name);

  bool is_constant() const { return !terms_; }
  int64_t value() const;  // Only of a constant.
  // The name, if this is just one free dimension.
  std::optional<std::string> symbol_name() const;
  void collect_symbols(std::set<std::string>& names) const;
  int64_t evaluate(const Bindings& bindings) const;
  std::string text() const;

  friend bool operator==(const Dim& a, const Dim& b);
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim floor_div(const Dim& a, const Dim& b);
  // The quotient, if `b` divides `a` whatever the bindings.
  friend std::optional<Dim> exact_div(const Dim& a, const Dim& b);
  friend Dim min_of(const Dim& a, const Dim& b);
  friend Dim max_of(const Dim& a, const Dim& b);
  // True if that follows from free dimensions not being negative.
  bool never_negative() const;
  // The greatest common divisor of its coefficients.
  int64_t common_factor() const;

  struct Term;

 private:
  friend struct Polynomial;

  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

// Whether each of its free dimensions has a size, so that it can be evaluated.
bool is_bound(const Dim& size, const Bindings& bindings);

using Shape = std::vector<Dim>;

Shape to_shape(const Extents& extents);
bool is_constant(const Shape& shape);
Extents evaluate(const Shape& shape, const Bindings& bindings = {});
Dim product(const Shape& shape);
// "batchx3x224x224" would be hard to read, so "[batch, 3, 224, 224]".
std::string shape_text(const Shape& shape);

}  // namespace octavo
