// Mod. The remainder has the sign of the divisor, or with `fmod` that of the dividend.
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/catalog.h"
#include "ops/rules.h"

namespace octavo {
namespace {

bool follows_dividend(const Attributes& attributes) { return attributes.integer("fmod", 0) != 0; }

void infer_remainder(Inference& node) {
  const Value& a = *node.inputs[0];
  const Value& b = *node.inputs[1];
  require_number(a);
  require_type(b, a.dtype);
  const bool cuts = follows_dividend(node.attributes);
  set_output(node, a.dtype, broadcast(a.shape, b.shape, node.assumptions));

  const std::vector<Shape> operands = symbolic_operands(node);
  if (operands.empty()) return;
  Shape elements;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    const Dim &dividend = operands[0][i], &divisor = operands[1][i];
    if (divisor == Dim(0) || (cuts && !(dividend.never_negative() && divisor.never_negative()))) return;
    elements.push_back(dividend - floor_div(dividend, divisor) * divisor);
  }
  node.outputs[0].symbolic = elements;
}

double cut_remainder(double a, double b) { return std::fmod(a, b); }

int64_t cut_remainder(int64_t a, int64_t b) {
  if (b == 0) refuse("it divides an integer by zero", "check the model and its inputs");
  return b == -1 ? 0 : a % b;
}

template <class T>
std::vector<T> remainders(std::vector<T> a, const std::vector<T>& b, bool cuts) {
  for (size_t i = 0; i < a.size(); ++i) {
    a[i] = cut_remainder(a[i], b[i]);
    if (!cuts && a[i] != 0 && (a[i] < 0) != (b[i] < 0)) a[i] += b[i];
  }
  return a;
}

void reference_remainder(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Extents& shape = outputs[0].shape();
  const Tensor a = broadcast_to(inputs[0], shape), b = broadcast_to(inputs[1], shape);
  const bool cuts = follows_dividend(attributes);
  if (is_float(a.dtype())) {
    store(remainders(to_doubles(a), to_doubles(b), cuts), outputs[0]);
  } else {
    store(integer_tensor(shape, remainders(to_integers(a), to_integers(b), cuts)), outputs[0]);
  }
}

}  // namespace

void define_remainder(Catalog& catalog) {
  catalog.push_back({{"Mod", 2, 2, QuantRole::kFloat, infer_remainder, reference_remainder}, "fmod"});
}

}  // namespace octavo
