// Softmax and LogSoftmax.
#include "ops/softmax.h"

#include <cmath>

#include "ops/arithmetic.h"
#include "ops/import.h"
#include "ops/rules.h"

namespace octavo {
namespace {

template <bool kLogarithm>
void reference_softmax(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const int axis = resolve_axis(attributes.integer("axis", -1), inputs[0].rank());
  const Lanes lanes = lanes_of(inputs[0].shape(), axis, axis + 1);
  std::vector<double> y = to_doubles(inputs[0]);
  for (int64_t lane = 0; lane < lanes.outer * lanes.inner; ++lane) {
    const auto at = [&](int64_t i) -> double& {
      return y[lanes.at(lane / lanes.inner, i, lane % lanes.inner)];
    };
    double largest = -INFINITY;
    for (int64_t i = 0; i < lanes.length; ++i) largest = std::max(largest, at(i));
    // The largest's own 1 is kept out of the sum, where it would drown the others.
    double ties = 0, rest = 0;
    for (int64_t i = 0; i < lanes.length; ++i) (at(i) == largest ? ties : rest) += std::exp(at(i) - largest);
    const double logarithm = std::log1p(ties - 1 + rest);
    for (int64_t i = 0; i < lanes.length; ++i) {
      at(i) = kLogarithm ? at(i) - largest - logarithm : std::exp(at(i) - largest) / (ties + rest);
    }
  }
  store(std::move(y), outputs[0]);
}

template <bool kLogarithm>
void import_softmax(Import& node) {
  if (node.opset() < 13) {
    if (const auto reshape =
            add_flattened_softmax(node, kLogarithm ? "LogSoftmax" : "Softmax", node.input(0))) {
      node.finish("Reshape", *reshape);
      return;
    }
  }
  node.keep();
}

}  // namespace

std::optional<std::vector<ValueId>> add_flattened_softmax(Import& node, std::string_view op, ValueId input) {
  const Shape shape = node.value(input).shape;
  const int64_t axis = resolve_axis(node.attributes.integer("axis", 1), static_cast<int>(shape.size()));
  node.attributes.values["axis"] = axis;
  if (product(Shape(shape.begin() + axis + 1, shape.end())) == Dim(1)) return {};
  const ValueId rows = node.step("Flatten", {input}, node.attributes);
  return std::vector{node.main_step(op, {rows}), node.step("Shape", {input})};
}

void define_softmax(Catalog& catalog) {
  catalog.push_back({{"Softmax", 1, 1, QuantRole::kFloat, infer_along_axis, reference_softmax<false>,
                      import_softmax<false>},
                     "axis"});
  catalog.push_back({{"LogSoftmax", 1, 1, QuantRole::kFloat, infer_along_axis, reference_softmax<true>,
                      import_softmax<true>},
                     "axis"});
}

}  // namespace octavo
