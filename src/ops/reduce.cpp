// The Reduce family, ArgMax and ArgMin.
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/late.h"
#include "ops/rules.h"

namespace octavo {
namespace {

enum class Reduction { kSum, kMean, kProduct, kMax, kMin, kL1, kL2, kSumSquare, kLogSum, kLogSumExp };

bool keeps_axes(const Attributes& attributes) { return attributes.integer("keepdims", 1) != 0; }

std::vector<bool> reduced_axes(const Attributes& attributes, const Extents& axes, int rank) {
  std::vector<bool> reduced(rank, attributes.integer("noop_with_empty_axes", 0) == 0 && axes.empty());
  for (const int64_t axis : axes) reduced[resolve_axis(axis, rank)] = true;
  return reduced;
}

Shape reduced_shape(const Shape& input, const std::vector<bool>& reduced, bool keep) {
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!reduced[axis] || keep) shape.push_back(reduced[axis] ? Dim(1) : input[axis]);
  }
  return shape;
}

void infer_reduce(Inference& node, Reduction reduction) {
  const Value& input = *node.inputs[0];
  if (reduction != Reduction::kMax && reduction != Reduction::kMin) require_number(input);
  const Value* axes = optional_input(node, 1);
  const std::vector<bool> reduced =
      reduced_axes(node.attributes, axes ? required_integers(*axes) : Extents(), input.rank());
  set_output(node, input.dtype, reduced_shape(input.shape, reduced, keeps_axes(node.attributes)));
  if (!input.symbolic || input.rank() != 1 || !reduced[0]) return;
  const Shape& sizes = *input.symbolic;
  if (reduction == Reduction::kProduct) node.outputs[0].symbolic = Shape{product(sizes)};
  // Exporters write min(k, size) so. A huge constant could overflow the arithmetic on sizes.
  const auto is_huge = [](const Dim& size) {
    return size.is_constant() && (size.value() > kMaxExtent || size.value() < -kMaxExtent);
  };
  if ((reduction != Reduction::kMin && reduction != Reduction::kMax) || sizes.empty() ||
      std::ranges::any_of(sizes, is_huge))
    return;
  Dim result = sizes[0];
  for (const Dim& size : sizes)
    result = reduction == Reduction::kMin ? min_of(result, size) : max_of(result, size);
  node.outputs[0].symbolic = Shape{result};
}

void infer_late_reduce(Inference& node) {
  const Value& input = *node.inputs[0];
  const int64_t listed = std::ssize(partly_known_integers(node, 1));
  const int64_t rank = input.rank() - (keeps_axes(node.attributes) ? 0 : listed);
  if (rank < 0) invalid(fmt::format("it lists more axes than {} has", describe(input)));
  set_output(node, input.dtype, found_shape(node, rank));
}

double extreme(std::span<const double> row, double sign) {
  double best = -INFINITY;
  for (const double x : row) best = sign * x > best || std::isnan(x) ? sign * x : best;
  return sign * best;
}

double reduce_row(Reduction reduction, std::span<const double> row) {
  using enum Reduction;
  if (reduction == kMax || reduction == kMin) return extreme(row, reduction == kMax ? 1 : -1);
  const double shift = reduction == kLogSumExp ? extreme(row, 1) : 0;
  if (std::isinf(shift)) return shift;
  double total = reduction == kProduct ? 1 : 0;
  for (const double x : row) {
    if (reduction == kProduct) {
      total *= x;
    } else if (reduction == kL2 || reduction == kSumSquare) {
      total += x * x;
    } else if (reduction == kLogSumExp) {
      total += std::exp(x - shift);
    } else {
      total += reduction == kL1 ? std::abs(x) : x;
    }
  }
  if (reduction == kMean) return total / static_cast<double>(row.size());
  if (reduction == kL2) return std::sqrt(total);
  return reduction == kLogSum || reduction == kLogSumExp ? std::log(total) + shift : total;
}

// The elements with the reduced axes last, so that each result comes from one run of them.
std::vector<double> rows_of(const Tensor& input, const std::vector<bool>& reduced) {
  Extents order;
  for (const bool last : {false, true}) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (reduced[axis] == last) order.push_back(axis);
    }
  }
  return to_doubles(transposed(input, order));
}

void reference_reduce(Reduction reduction, const Attributes& attributes, Inputs inputs,
                      const Tensor& output) {
  const Tensor axes = optional_input(inputs, 1);
  const std::vector<double> x =
      rows_of(inputs[0], reduced_axes(attributes, axes ? to_integers(axes) : Extents(), inputs[0].rank()));
  std::vector<double> y(output.size());
  const size_t length = x.size() / y.size();
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = reduce_row(reduction, std::span(x).subspan(i * length, length));
    // The largest of no truth values is false.
    if (output.dtype() == DType::kBool) y[i] = std::max(y[i], 0.0);
  }
  store(std::move(y), output);
}

void import_reduce(Import& node) {
  node.move_to_input("axes", 1);
  node.keep();
}

template <Reduction kReduction>
Definition reduce(std::string_view name, QuantRole role = QuantRole::kFloat) {
  return with_late_form({{name, 1, 2, role, [](Inference& node) { infer_reduce(node, kReduction); },
                          [](const Attributes& attributes, Inputs inputs, Outputs outputs) {
                            reference_reduce(kReduction, attributes, inputs, outputs[0]);
                          },
                          import_reduce},
                         "keepdims noop_with_empty_axes"},
                        {1}, infer_late_reduce);
}

std::vector<bool> searched_axis(const Attributes& attributes, int rank) {
  return reduced_axes(attributes, {attributes.integer("axis", 0)}, rank);
}

bool prefers_last(const Attributes& attributes) { return attributes.integer("select_last_index", 0) != 0; }

void infer_position(Inference& node) {
  const Value& input = *node.inputs[0];
  require_number(input);
  prefers_last(node.attributes);
  set_output(
      node, DType::kInt64,
      reduced_shape(input.shape, searched_axis(node.attributes, input.rank()), keeps_axes(node.attributes)));
}

template <int kSign>
void reference_position(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const std::vector<double> x = rows_of(inputs[0], searched_axis(attributes, inputs[0].rank()));
  const int64_t length = inputs[0].size() / outputs[0].size();
  const bool last = prefers_last(attributes);
  const double* row = x.data();
  for (int64_t& best : outputs[0].values<int64_t>()) {
    for (int64_t i = 1; i < length; ++i) {
      if (kSign * row[i] > kSign * row[best] || (last && row[i] == row[best])) best = i;
    }
    row += length;
  }
}

}  // namespace

void define_reductions(Catalog& catalog) {
  using enum Reduction;
  constexpr std::string_view kSearch = "axis keepdims select_last_index";
  catalog.insert(catalog.end(),
                 {
                     reduce<kMean>("ReduceMean", QuantRole::kRequantizes),
                     reduce<kSum>("ReduceSum"),
                     reduce<kProduct>("ReduceProd"),
                     reduce<kMax>("ReduceMax"),
                     reduce<kMin>("ReduceMin"),
                     reduce<kL1>("ReduceL1"),
                     reduce<kL2>("ReduceL2"),
                     reduce<kSumSquare>("ReduceSumSquare"),
                     reduce<kLogSum>("ReduceLogSum"),
                     reduce<kLogSumExp>("ReduceLogSumExp"),
                     {{"ArgMax", 1, 1, QuantRole::kFloat, infer_position, reference_position<1>}, kSearch},
                     {{"ArgMin", 1, 1, QuantRole::kFloat, infer_position, reference_position<-1>}, kSearch},
                 });
}

}  // namespace octavo
