#include "plan/whole_numbers.h"

#include <cmath>
#include <limits>

#include "base/text.h"
#include "plan/node_kinds.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

constexpr double kExactInFloat = 1 << 24;
// Leaves room for a few sums.
constexpr int64_t kModestSize = 1 << 22;
// Chains of integer nodes are short, and constants in them are small.
constexpr int kMostVisits = 200;
constexpr int64_t kMostElements = 1 << 20;

using Range = std::optional<WholeRange>;

Range range_of_type(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) -> Range {
    if constexpr (std::is_integral_v<T>) {
      return WholeRange{static_cast<double>(std::numeric_limits<T>::min()),
                        static_cast<double>(std::numeric_limits<T>::max())};
    }
    return {};
  });
}

WholeRange range_of_size(const Dim& size) {
  if (size.is_constant()) return {static_cast<double>(size.value()), static_cast<double>(size.value())};
  return {size.never_negative() ? 0.0 : -kModestSize,
          kModestSize,
          {{max_of(max_of(size, Dim(0) - size) - kModestSize, 0),
            fmt::format("{} to be at most {}", size.text(), kModestSize)}}};
}

WholeRange spanning(std::initializer_list<double> ends, const WholeRange& a, const WholeRange& b) {
  WholeRange result{std::min(ends), std::max(ends), a.assumptions};
  result.assumptions.insert(result.assumptions.end(), b.assumptions.begin(), b.assumptions.end());
  return result;
}

Range either(const Range& a, const Range& b) {
  return a && b ? Range(spanning({a->low, a->high, b->low, b->high}, *a, *b)) : std::nullopt;
}

Range combined(std::string_view op, const Range& left, const Range& right) {
  if (!left || !right) return {};
  const WholeRange &a = *left, &b = *right;
  if (op == "Add") return spanning({a.low + b.low, a.high + b.high}, a, b);
  if (op == "Sub") return spanning({a.low - b.high, a.high - b.low}, a, b);
  if (op == "Min") return spanning({std::min(a.low, b.low), std::min(a.high, b.high)}, a, b);
  if (op == "Max") return spanning({std::max(a.low, b.low), std::max(a.high, b.high)}, a, b);
  return spanning({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high}, a, b);
}

Range range_of_constant(const Tensor& constant) {
  if (constant.size() == 0 || constant.size() > kMostElements) return {};
  const Tensor doubles = cast(constant, DType::kFloat64);
  const std::span<const double> values = doubles.values<double>();
  if (!std::ranges::all_of(values, [](double x) { return x == std::floor(x); })) return {};
  return WholeRange{std::ranges::min(values), std::ranges::max(values)};
}

class Prover {
 public:
  explicit Prover(const Graph& graph) : graph_(graph) {}

  Range of(ValueId id) {
    const Value& value = graph_.value(id);
    Range whole_type = range_of_type(value.dtype);
    if (value.dtype == DType::kBool || ++visits_ > kMostVisits) return whole_type;
    const Range found = derive(value);
    // Beyond their type integers wrap around, and floats are rounded.
    if (!whole_type)
      return value.dtype == DType::kFloat32 && found && found->magnitude() <= kExactInFloat ? found
                                                                                            : std::nullopt;
    return found && found->low >= whole_type->low && found->high <= whole_type->high ? found : whole_type;
  }

 private:
  Range derive(const Value& value) {
    if (value.constant) return range_of_constant(value.constant);
    if (value.symbolic) {
      Range all;
      for (const Dim& size : *value.symbolic)
        all = all ? either(all, range_of_size(size)) : range_of_size(size);
      return all;
    }
    return value.producer == kNone ? std::nullopt : of_result(graph_.node(value.producer));
  }

  Range of_result(const Node& node) {
    const auto input = [&](int index) { return of(node.input(index)); };
    if (node.is("Add") || node.is("Sub") || node.is("Mul") || node.is("Min") || node.is("Max")) {
      const Range first = input(0);
      return first ? combined(node.op->name, first, input(1)) : first;
    }
    if (node.is("Neg") || node.is("Abs")) {
      const Range x = input(0), negated = combined("Sub", WholeRange{}, x);
      return node.is("Neg") ? negated : combined("Max", x, negated);
    }
    if (node.is("Clip")) {
      const Range raised = node.input(1) == kNone ? input(0) : combined("Max", input(0), input(1));
      return node.input(2) == kNone ? raised : combined("Min", raised, input(2));
    }
    if (node.is("Where")) return either(input(1), input(2));
    if (node.is("Range")) return input(2) ? either(input(0), input(1)) : std::nullopt;
    if (node.is("CumSum") || node.is("ReduceSum")) return of_sum(node);
    if (node.is("Concat")) {
      Range all = input(0);
      for (size_t i = 1; all && i < node.inputs.size(); ++i) all = either(all, of(node.inputs[i]));
      return all;
    }
    const bool selects = node.is("Cast") || node.is("Slice") || is_lookup(node) || is_plain_view(node);
    return selects ? input(0) : std::nullopt;
  }

  // Every partial sum lies in it too.
  Range of_sum(const Node& node) {
    const std::optional<Row> row = row_of(graph_, node);
    if (!row) return {};
    Dim count = 1;
    for (const int axis : row->axes) count = count * graph_.value(node.input(0)).shape[axis];
    return either(WholeRange{}, combined("Mul", of(node.input(0)), range_of_size(count)));
  }

  const Graph& graph_;
  int visits_ = 0;
};

}  // namespace

std::optional<WholeRange> whole_range(const Graph& graph, ValueId value) { return Prover(graph).of(value); }

std::optional<std::vector<Assumption>> exact_in_float(const Graph& graph, const Node& node) {
  std::vector<Assumption> assumptions;
  const auto is_small = [&](ValueId id) {
    if (id == kNone) return true;
    const Range range = whole_range(graph, id);
    if (!range || range->magnitude() >= kExactInFloat) return false;
    assumptions.insert(assumptions.end(), range->assumptions.begin(), range->assumptions.end());
    return true;
  };
  // Rounding keeps order, so a large number stays on its side of a small one.
  const bool compares = graph.value(node.output()).dtype == DType::kBool;
  const bool orders = node.is("Clip") || node.is("Min") || node.is("Max");
  const bool exact = compares
                         ? std::ranges::any_of(node.inputs, is_small)
                         : is_small(node.output()) && (orders || std::ranges::all_of(node.inputs, is_small));
  return exact ? std::optional(assumptions) : std::nullopt;
}

}  // namespace octavo
