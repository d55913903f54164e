// Mod. The remainder has the sign of the divisor, or with `fmod` that of the dividend.
#include <cmath>
#include <functional>
#include <utility>

#include "ops/arithmetic.h"
#include "ops/expression.h"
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
  } else if (a.dtype() == DType::kUInt64 && std::ranges::count(b.values<uint64_t>(), 0) == 0) {
    std::ranges::transform(a.values<uint64_t>(), b.values<uint64_t>(), outputs[0].values<uint64_t>().begin(),
                           std::modulus());
  } else {
    store(integer_tensor(shape, remainders(to_integers(a), to_integers(b), cuts)), outputs[0]);
  }
}

// At kOpset, floats have only the remainder that follows the dividend.
void import_remainder(Import& node) {
  const Expr a = Expr::input(node, 0), b = Expr::input(node, 1);
  if (!is_float(a.dtype()) || follows_dividend(node.attributes)) return node.keep();
  node.attributes.values["fmod"] = int64_t{1};
  const Expr cut(node, node.main_step("Mod", node.inputs, std::exchange(node.attributes, {})));
  const Expr size = cut.op("Abs"), down = b < 0;
  ((down & (cut > 0)) | ((b > 0) & (cut < 0))).choose(cut + b, down.choose(-size, size)).finish();
}

}  // namespace

void define_remainder(Catalog& catalog) {
  catalog.push_back(
      {{"Mod", 2, 2, QuantRole::kFloat, infer_remainder, reference_remainder, import_remainder}, "fmod"});
}

}  // namespace octavo
