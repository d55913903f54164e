// CumSum.
#include <utility>

#include "ops/arithmetic.h"
#include "ops/catalog.h"
#include "ops/late.h"
#include "ops/rules.h"

namespace octavo {
namespace {

void infer_along_any_axis(Inference& node) {
  const Value& input = *node.inputs[0];
  require_number(input);
  require_scalar(*node.inputs[1]);
  // Refuse other types now, and not when it runs.
  node.attributes.integer("exclusive", 0);
  node.attributes.integer("reverse", 0);
  set_output(node, input.dtype, input.shape);
}

void infer_running_sum(Inference& node) {
  infer_along_any_axis(node);
  resolve_axis(required_integers(*node.inputs[1])[0], node.inputs[0]->rank());
}

void reference_running_sum(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const int axis = resolve_axis(to_integers(inputs[1])[0], inputs[0].rank());
  const Lanes lanes = lanes_of(inputs[0].shape(), axis, axis + 1);
  const bool exclusive = attributes.integer("exclusive", 0) != 0;
  const bool reverse = attributes.integer("reverse", 0) != 0;
  std::vector<double> y = to_doubles(inputs[0]);
  for (int64_t lane = 0; lane < lanes.outer * lanes.inner; ++lane) {
    double sum = 0;
    for (int64_t i = 0; i < lanes.length; ++i) {
      double& x = y[lanes.at(lane / lanes.inner, reverse ? lanes.length - 1 - i : i, lane % lanes.inner)];
      const double before = std::exchange(sum, sum + x);
      x = exclusive ? before : sum;
    }
  }
  store(std::move(y), outputs[0]);
}

}  // namespace

void define_running_sum(Catalog& catalog) {
  catalog.push_back(with_late_form(
      {{"CumSum", 2, 2, QuantRole::kFloat, infer_running_sum, reference_running_sum}, "exclusive reverse"},
      {1}, infer_along_any_axis));
}

}  // namespace octavo
