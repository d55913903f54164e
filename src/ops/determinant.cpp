// Det.
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/catalog.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void infer_determinant(Inference& node) {
  const Value& input = *node.inputs[0];
  require_float(input);
  require_rank(input, 2, kAnyNumber);
  agree(input.shape.back(), input.shape[input.rank() - 2], node.assumptions, "square matrices");
  set_output(node, input.dtype, {input.shape.begin(), input.shape.end() - 2});
}

// Gauss's elimination, with the largest pivot of each column.
double eliminate(double* matrix, int64_t size) {
  double determinant = 1;
  for (int64_t k = 0; k < size; ++k) {
    double *own = matrix + k * size, *pivot = own;
    for (int64_t i = k + 1; i < size; ++i)
      if (!(std::abs(matrix[i * size + k]) <= std::abs(pivot[k]))) pivot = matrix + i * size;
    if (pivot[k] == 0) return 0;
    determinant *= pivot == own ? pivot[k] : -pivot[k];
    if (pivot != own) std::swap_ranges(own, own + size, pivot);
    for (int64_t i = k + 1; i < size; ++i) {
      const double factor = matrix[i * size + k] / own[k];
      for (int64_t j = k + 1; j < size; ++j) matrix[i * size + j] -= factor * own[j];
    }
  }
  return determinant;
}

void reference_determinant(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  const int64_t size = inputs[0].shape().back();
  std::vector<double> x = to_doubles(inputs[0]), y(outputs[0].size());
  for (size_t i = 0; i < y.size(); ++i) y[i] = eliminate(x.data() + i * size * size, size);
  store(std::move(y), outputs[0]);
}

}  // namespace

void define_determinant(Catalog& catalog) {
  catalog.push_back({{"Det", 1, 1, QuantRole::kFloat, infer_determinant, reference_determinant}});
}

}  // namespace octavo
