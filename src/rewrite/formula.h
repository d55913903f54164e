// What element-wise nodes and means compute from one tensor x, as a polynomial. Spellings that differ by the
// laws of algebra come out equal, so a rule states a function once and needs no list of patterns.
#pragma once

#include <map>
#include <vector>

#include "graph/graph.h"

namespace octavo {

// The variables are these three, and the ids of constant tensors and of values that algebra cannot look into.
constexpr int kX = -2, kMean = -3, kMeanSquare = -4;

struct Formula {
  using Powers = std::map<int, double>;  // Of each variable.
  std::map<Powers, double> terms;        // With their coefficients.

  Formula(double constant = 0);
  static Formula variable(int id, double exponent = 1);
  double coefficient(const Powers& powers) const;
};

Formula operator+(Formula a, const Formula& b);
Formula operator-(const Formula& a, const Formula& b);
Formula operator*(const Formula& a, const Formula& b);
// The same terms, whose coefficients differ by at most this fraction.
bool agrees(const Formula& a, const Formula& b, double tolerance = 1e-5);

// The first axis that a reduction sums over, if it sums over all from there on and over no other; else kNone.
int trailing_axes_of(const Graph& graph, const Node& reduction);
// ReduceMean, ReduceSum, ReduceSumSquare and ReduceL2.
bool sums_rows(const Node& node);

// The values near x that follow from x and constants alone.
class Formulas {
 public:
  // Means are followed if they run over the axes from `axis` on, whose sizes must be constant.
  Formulas(const Graph& graph, ValueId x, int axis = kNone);

  const Formula* of(ValueId id) const;
  // Those of x's shape, each after what it reads.
  std::vector<ValueId> results() const;
  // The nodes between x and `result`, which comes last.
  std::vector<const Node*> nodes_for(ValueId result) const;

 private:
  std::optional<Formula> operand(ValueId id) const;
  std::optional<Formula> evaluate(const Node& node) const;
  std::optional<Formula> reduce(const Node& node, const Formula& summed) const;
  bool keeps_rows(const Node& node) const;

  const Graph& graph_;
  ValueId x_;
  int axis_;
  std::map<ValueId, Formula> formulas_;
  std::vector<ValueId> order_;
};

// `value` and the computed tensors a few element-wise nodes above it, nearest first: what x might be.
std::vector<ValueId> possible_arguments(const Graph& graph, ValueId value);

}  // namespace octavo
