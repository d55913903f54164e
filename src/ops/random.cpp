// The Random family, Bernoulli, Multinomial and Dropout. A node with a seed draws the same numbers in every
// run.
#include "ops/random.h"

#include <bit>
#include <cmath>
#include <random>

#include "ops/arithmetic.h"
#include "ops/element_type.h"
#include "ops/expression.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void infer_drawn(Inference& node) {
  const Value& like = *node.inputs[0];
  for (const char* name : {"high", "low", "mean", "scale", "seed"}) node.attributes.real(name, 0);
  const DType dtype = dtype_from_onnx(node.attributes.integer("dtype", static_cast<int64_t>(like.dtype)));
  if (!is_float(dtype)) invalid("its result must have a float type");
  set_output(node, dtype, like.shape);
}

template <bool kNormal>
void reference_drawn(const Attributes& attributes, Inputs /*inputs*/, Outputs outputs) {
  std::random_device entropy;
  std::mt19937_64 generator(attributes.has("seed") ? std::bit_cast<uint32_t>(attributes.real("seed", 0))
                                                   : (uint64_t{entropy()} << 32U) | entropy());
  // No more bits than the type keeps, lest a fraction round up to 1.
  const size_t bytes = size_of(outputs[0].dtype());
  const int bits = bytes == 2 ? 11 : bytes == 4 ? 24 : 53;
  const double offset = attributes.real(kNormal ? "mean" : "low", 0);
  const double scale = kNormal ? attributes.real("scale", 1) : attributes.real("high", 1) - offset;
  std::normal_distribution<double> normal;
  std::vector<double> y(outputs[0].size());
  for (double& x : y)
    x = offset + scale * (kNormal ? normal(generator) : std::ldexp(generator() >> (64 - bits), -bits));
  store(std::move(y), outputs[0]);
}

void add_drawn(Import& node, std::string_view op) {
  node.move_to_input("shape", 0);
  node.finish(op, {node.step("ConstantOfShape", {node.input(0)})}, node.attributes);
}

Expr fractions_like(Import& node, const Expr& x) {
  Attributes seeded;
  if (node.attributes.has("seed")) seeded.values["seed"] = node.take_real("seed", 0);
  return x.op("RandomUniformLike", {}, seeded);
}

void import_bernoulli(Import& node) {
  const Expr chances = Expr::input(node, 0);
  const DType dtype = dtype_from_onnx(node.take_integer("dtype", static_cast<int64_t>(chances.dtype())));
  const Expr wide = chances.widened();
  (fractions_like(node, wide) < wide).to(dtype).finish();
}

// A sample's class is the number of running sums that its fraction reaches.
void import_multinomial(Import& node) {
  const Expr scores = Expr::input(node, 0).widened();
  require_rank(scores.value(), 2, 2);
  const Expr sums = scores.op("Softmax").op("CumSum", {scores.integers({1}).as_count()}).unsqueezed({1});
  const Expr total = sums.reduced("ReduceMax", {2}, true);
  const Expr samples = total.op("Expand", {scores.integers({node.take_integer("sample_size", 1), 1})});
  const Expr reached = sums.op("LessOrEqual", {fractions_like(node, samples) * total}) & (sums < total);
  const DType dtype = dtype_from_onnx(node.take_integer("dtype", static_cast<int64_t>(DType::kInt32)));
  reached.to(DType::kInt32).reduced("ReduceSum", {2}).to(dtype).finish();
}

void refuse_dropping(const Tensor& ratio, const Tensor& training) {
  if (to_integers(training)[0] != 0 && (!ratio || to_doubles(ratio)[0] != 0))
    unsupported("Dropout in training mode");
}

// It stands in a graph only to check its mode at run time.
void infer_dropout(Inference& node) {
  for (const Value* scalar : std::span(node.inputs).subspan(1))
    if (scalar) require_scalar(*scalar);
  set_output(node, node.inputs[0]->dtype, node.inputs[0]->shape);
}

void reference_dropout(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  if (optional_input(inputs, 2)) refuse_dropping(inputs[1], inputs[2]);
  store(inputs[0], outputs[0]);
}

void import_dropout(Import& node) {
  const Expr x = Expr::input(node, 0);
  node.take_real("ratio", 0);
  node.take_integer("seed", 0);
  const Tensor training = node.has_input(2) ? node.value(node.input(2)).constant : Tensor(DType::kBool, {});
  const Tensor ratio = node.has_input(1) ? node.value(node.input(1)).constant : float_tensor({}, {0.5F});
  if (training.size() == 1 && (ratio.size() == 1 || to_integers(training)[0] == 0)) {
    refuse_dropping(ratio, training);
    x.finish();
  } else {
    node.keep();
  }
  const DType mask = node.opset() < 10 ? x.dtype() : DType::kBool;
  if (node.wants(1))
    node.finish("ConstantOfShape", {x.op("Shape").id()}, {{{"value", integer_tensor({1}, {1}, mask)}}}, 1);
}

}  // namespace

bool draws_numbers(const Node& node) { return node.is("RandomNormalLike") || node.is("RandomUniformLike"); }

void define_random(Catalog& catalog) {
  using enum QuantRole;
  catalog.insert(
      catalog.end(),
      {
          {{"RandomNormalLike", 1, 1, kFloat, infer_drawn, reference_drawn<true>}, "dtype mean scale seed"},
          {{"RandomUniformLike", 1, 1, kFloat, infer_drawn, reference_drawn<false>}, "dtype high low seed"},
          spelled_out("RandomNormal", 0, [](Import& node) { add_drawn(node, "RandomNormalLike"); }),
          spelled_out("RandomUniform", 0, [](Import& node) { add_drawn(node, "RandomUniformLike"); }),
          spelled_out("Bernoulli", 1, import_bernoulli),
          spelled_out("Multinomial", 1, import_multinomial),
          {{"Dropout", 1, 3, kFloat, infer_dropout, reference_dropout, import_dropout}},
      });
}

}  // namespace octavo
