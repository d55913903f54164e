#include "rewrite/formula.h"

#include <cmath>

#include "ops/rules.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

// No spelling comes near these. They bound the work at each node.
constexpr size_t kMostValues = 40, kMostTerms = 12, kMostArguments = 10;

// `base` is the formula of the value `id`.
Formula power(const Formula& base, ValueId id, double exponent) {
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (base.terms.size() != 1) return Formula::variable(id, exponent);
  Formula::Powers powers = base.terms.begin()->first;
  const double coefficient = base.terms.begin()->second;
  // The root of a square, or of a product, has lost signs.
  const bool keeps_signs = exponent == std::floor(exponent) || (coefficient > 0 && powers.size() == 1 &&
                                                                std::fmod(powers.begin()->second, 2) != 0);
  if (!keeps_signs || exponent == 0) return Formula::variable(id, exponent);
  for (auto& [variable, degree] : powers) degree *= exponent;
  Formula result;
  result.terms[powers] = std::pow(coefficient, exponent);
  return result;
}

// A mean is linear, and other means are the same all along a row.
std::optional<Formula> mean_of(const Formula& formula) {
  Formula mean;
  for (const auto& [powers, coefficient] : formula.terms) {
    Formula term = coefficient;
    for (const auto& [variable, degree] : powers) {
      if (variable >= 0 || (variable == kX && degree != 1 && degree != 2)) return {};
      term = term * (variable == kX ? Formula::variable(degree == 1 ? kMean : kMeanSquare)
                                    : Formula::variable(variable, degree));
    }
    mean = mean + term;
  }
  return mean;
}

bool is_variance(const Formula& formula) {
  return agrees(formula, Formula::variable(kMeanSquare) - Formula::variable(kMean, 2));
}

}  // namespace

Formula::Formula(double constant) {
  if (constant != 0) terms[{}] = constant;
}

Formula Formula::variable(int id, double exponent) {
  Formula result;
  result.terms[{{id, exponent}}] = 1;
  return result;
}

double Formula::coefficient(const Powers& powers) const {
  const auto found = terms.find(powers);
  return found == terms.end() ? 0 : found->second;
}

Formula operator+(Formula a, const Formula& b) {
  for (const auto& [powers, coefficient] : b.terms) {
    // What remains of terms that cancel is the rounding of the model's FP32 constants.
    const double sum = a.terms[powers] += coefficient;
    if (std::abs(sum) < 1e-6 * std::abs(coefficient)) a.terms.erase(powers);
  }
  return a;
}

Formula operator-(const Formula& a, const Formula& b) { return a + b * -1; }

Formula operator*(const Formula& a, const Formula& b) {
  Formula result;
  for (const auto& [left, left_coefficient] : a.terms) {
    for (const auto& [right, right_coefficient] : b.terms) {
      // x / x stays as x to the 0, since it is not 1 everywhere.
      Formula::Powers powers = left;
      for (const auto& [variable, degree] : right) powers[variable] += degree;
      Formula term;
      term.terms[powers] = left_coefficient * right_coefficient;
      result = std::move(result) + term;
    }
  }
  return result;
}

bool agrees(const Formula& a, const Formula& b, double tolerance) {
  return std::ranges::equal(a.terms, b.terms, [&](const auto& x, const auto& y) {
    return x.first == y.first && std::abs(x.second - y.second) <= tolerance * std::abs(y.second);
  });
}

bool sums_rows(const Node& node) {
  return is_any(node, {"ReduceMean", "ReduceSum", "ReduceSumSquare", "ReduceL2"});
}

int trailing_axes_of(const Graph& graph, const Node& reduction) {
  if (!graph.constant(reduction.input(1))) return kNone;
  const int rank = graph.value(reduction.input(0)).rank();
  Extents axes = to_integers(graph.constant(reduction.input(1)));
  for (int64_t& axis : axes) axis = resolve_axis(axis, rank);
  const int first = rank - static_cast<int>(std::set(axes.begin(), axes.end()).size());
  return !axes.empty() && std::ranges::min(axes) == first ? first : kNone;
}

Formulas::Formulas(const Graph& graph, ValueId x, int axis) : graph_(graph), x_(x), axis_(axis), order_{x} {
  formulas_[x] = Formula::variable(kX);
  for (size_t next = 0; next < order_.size() && order_.size() < kMostValues; ++next) {
    for (const NodeId reader : graph.value(order_[next]).readers) {
      const Node& node = graph.node(reader);
      if (formulas_.contains(node.output()) || !is_float(graph.value(node.output()).dtype)) continue;
      std::optional<Formula> formula = evaluate(node);
      if (!formula || formula->terms.size() > kMostTerms) continue;
      formulas_[node.output()] = std::move(*formula);
      order_.push_back(node.output());
    }
  }
}

const Formula* Formulas::of(ValueId id) const {
  const auto found = formulas_.find(id);
  return found == formulas_.end() ? nullptr : &found->second;
}

std::vector<ValueId> Formulas::results() const {
  std::vector<ValueId> results;
  for (const ValueId id : order_)
    if (id != x_ && graph_.value(id).shape == graph_.value(x_).shape) results.push_back(id);
  return results;
}

std::vector<const Node*> Formulas::nodes_for(ValueId result) const {
  std::set<ValueId> needed{result};
  std::vector<const Node*> nodes;
  for (size_t i = order_.size(); i-- > 1;) {
    if (!needed.contains(order_[i])) continue;
    const Node& node = graph_.node(graph_.value(order_[i]).producer);
    nodes.insert(nodes.begin(), &node);
    needed.insert(node.inputs.begin(), node.inputs.end());
  }
  return nodes;
}

std::optional<Formula> Formulas::operand(ValueId id) const {
  if (const std::optional<float> number = scalar_of(graph_, id)) return Formula(*number);
  if (graph_.constant(id)) return Formula::variable(id);
  return of(id) != nullptr ? std::optional(*of(id)) : std::nullopt;
}

// Whether each element of the node's result lines up, by broadcasting, with the row of x that it came from.
bool Formulas::keeps_rows(const Node& node) const {
  const Shape &whole = graph_.value(x_).shape, &shape = graph_.value(node.output()).shape;
  return axis_ != kNone && shape.size() == whole.size() &&
         std::equal(whole.begin(), whole.begin() + axis_, shape.begin());
}

std::optional<Formula> Formulas::reduce(const Node& node, const Formula& summed) const {
  const Shape& whole = graph_.value(x_).shape;
  if (axis_ == kNone || graph_.value(node.input(0)).shape != whole) return {};
  if (trailing_axes_of(graph_, node) != axis_) return {};
  const bool squares = node.is("ReduceSumSquare") || node.is("ReduceL2");
  std::optional<Formula> mean = mean_of(squares ? summed * summed : summed);
  if (!mean || node.is("ReduceMean")) return mean;
  const Formula sum = *mean * static_cast<double>(product(Shape(whole.begin() + axis_, whole.end())).value());
  return node.is("ReduceL2") ? power(sum, node.output(), 0.5) : sum;
}

std::optional<Formula> Formulas::evaluate(const Node& node) const {
  std::optional<Formula> a = operand(node.input(0));
  if (!a) return {};
  if (sums_rows(node)) return reduce(node, *a);
  // Without keepdims a mean has lost axes, and meets only its like and single numbers until they are back.
  const int rank = graph_.value(x_).rank(), result_rank = graph_.value(node.output()).rank();
  if (only_reshapes(node)) {
    const bool restores = of(node.input(0)) != nullptr && graph_.value(node.input(0)).rank() == axis_;
    return restores && keeps_rows(node) ? a : std::nullopt;
  }
  for (const ValueId input : node.inputs) {
    if (of(input) != nullptr && graph_.value(input).rank() != result_rank) return {};
    if (result_rank < rank && graph_.constant(input).size() > 1) return {};
  }
  if (node.is("Cast") || node.is("Identity")) return a;
  if (node.is("Expand")) return keeps_rows(node) ? a : std::nullopt;
  if (node.is("Neg")) return *a * -1;
  if (node.is("Sqrt")) return power(*a, node.input(0), 0.5);
  if (node.is("Reciprocal")) return power(*a, node.input(0), -1);
  if (is_any(node, {"Erf", "Tanh", "Sigmoid"})) return Formula::variable(node.output());
  // E[x²] - E[x]² is held at 0 against its own rounding.
  const bool floors = node.is("Clip") && scalar_of(graph_, node.input(1)) == 0.0f && node.input(2) == kNone;
  if (node.is("Relu") || floors) return is_variance(*a) ? a : std::nullopt;

  if (!is_any(node, {"Add", "Sub", "Mul", "Div", "Pow", "Max"})) return {};
  const std::optional<Formula> b = operand(node.input(1));
  if (!b) return {};
  if (node.is("Add")) return *a + *b;
  if (node.is("Sub")) return *a - *b;
  if (node.is("Mul")) return *a * *b;
  if (node.is("Div")) return *a * power(*b, node.input(1), -1);
  if (node.is("Max"))
    return (a->terms.empty() || b->terms.empty()) && is_variance(*a + *b) ? std::optional(*a + *b)
                                                                          : std::nullopt;
  const std::optional<float> exponent = scalar_of(graph_, node.input(1));
  return exponent && std::isfinite(*exponent) ? std::optional(power(*a, node.input(0), *exponent))
                                              : std::nullopt;
}

std::vector<ValueId> possible_arguments(const Graph& graph, ValueId value) {
  std::vector<ValueId> found{value};
  for (size_t next = 0; next < found.size() && found.size() < kMostArguments; ++next) {
    if (graph.value(found[next]).producer == kNone) continue;
    const Node& node = graph.node(graph.value(found[next]).producer);
    if (!is_any(node, {"Add", "Sub", "Mul", "Div", "Pow", "Neg", "Cast", "Identity"})) continue;
    for (const ValueId input : node.inputs)
      if (!graph.constant(input) && is_float(graph.value(input).dtype) &&
          std::ranges::count(found, input) == 0)
        found.push_back(input);
  }
  return found;
}

}  // namespace octavo
