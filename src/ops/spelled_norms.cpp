#include "ops/spelled_norms.h"

#include "ops/expression.h"
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

struct Moments {
  Moments(const Expr& x, const Extents& axes)
      : mean(x.reduced("ReduceMean", axes, true)),
        centred(x - mean),
        variance((centred * centred).reduced("ReduceMean", axes, true)) {
    require_float(x.value());
  }

  Expr deviation(float epsilon) const { return (variance + epsilon).op("Sqrt"); }

  Expr mean, centred, variance;
};

void import_mean_variance(Import& node) {
  const Expr x = Expr::input(node, 0);
  const Moments moments(x.widened(), node.attributes.integers("axes", {0, 2, 3}));
  node.attributes.values.erase("axes");
  (moments.centred / (moments.variance.op("Sqrt") + node.take_real("epsilon", 1e-9F))).to(x.dtype()).finish();
}

void import_lp_norm(Import& node) {
  const int64_t p = node.take_integer("p", 2);
  if (p != 1 && p != 2) invalid(fmt::format("its p is {}, and not 1 or 2", p));
  const Expr input = Expr::input(node, 0), x = input.widened();
  require_float(input.value());
  const Expr norm = x.reduced(p == 1 ? "ReduceL1" : "ReduceL2", {node.take_integer("axis", -1)}, true);
  (x / norm.equals(0).choose(1, norm)).to(input.dtype()).finish();
}

// Only the channels are reshaped, which is a view of any layout. Before opset 21 the parameters are those of
// the groups.
void import_group_norm(Import& node) {
  constexpr int64_t kMostGroups = 1 << 20;
  const ValueId x = node.input(0);
  const Value input = node.value(x), scale = node.value(node.input(1));
  require_rank(input, 2, kAnyNumber);
  node.take_integer("stash_type", 1);
  const int64_t groups = node.take_integer("num_groups", 0);
  if (groups < 1 || groups > kMostGroups ||
      (input.shape[1].is_constant() && input.shape[1].value() % groups != 0))
    invalid(fmt::format("the channels of {} do not divide into {} groups", describe(input), groups));
  const ValueId count = node.integers("groups", {groups});
  const ValueId width = node.step("Div", {size_along(node, x, 1), count});
  std::vector<ValueId> sizes{size_along(node, x, 0), count, width};
  for (int axis = 2; axis < input.rank(); ++axis) sizes.push_back(size_along(node, x, axis));
  ValueId y = reshape_to(node, x, sizes);
  if (node.opset() < 21 && scale.shape == Shape{groups}) {
    y = node.main_step("InstanceNormalization", {y, node.input(1), node.input(2)}, node.attributes);
  } else {
    const auto filled = [&](float value) {
      return node.constant("constant", cast(float_tensor({groups}, std::vector(groups, value)), input.dtype));
    };
    const auto by_group = [&](size_t index) {
      return reshape_to(node, node.input(index),
                        {count, width, node.integers("ones", Extents(input.rank() - 2, 1))});
    };
    y = node.main_step("InstanceNormalization", {y, filled(1), filled(0)}, node.attributes);
    y = node.step("Mul", {y, by_group(1)});
    y = node.step("Add", {y, by_group(2)});
  }
  node.finish("Reshape", {y, node.step("Shape", {x})}, {{{"allowzero", int64_t{1}}}});
}

}  // namespace

void import_layer_norm(Import& node) {
  node.keep();
  if (!node.wants(1) && !node.wants(2)) return;
  if (node.attributes.integer("stash_type", 1) != 1) unsupported("statistics of another type than float32");
  const int rank = node.value(node.input(0)).rank();
  Extents axes;
  for (int axis = resolve_axis(node.attributes.integer("axis", -1), rank); axis < rank; ++axis)
    axes.push_back(axis);
  const Moments moments(Expr::input(node, 0).to(DType::kFloat32), axes);
  if (node.wants(1)) node.finish("Identity", {moments.mean.id()}, {}, 1);
  if (node.wants(2))
    node.finish("Reciprocal", {moments.deviation(node.attributes.real("epsilon", 1e-5F)).id()}, {}, 2);
}

void import_training_batch_norm(Import& node) {
  const Expr input = Expr::input(node, 0), x = input.widened();
  require_rank(x.value(), 2, kAnyNumber);
  Extents others{0};
  for (int axis = 2; axis < x.rank(); ++axis) others.push_back(axis);
  const auto parameter = [&](size_t index) {
    std::vector<Assumption> made_again_by_broadcasting;
    require_vector(node.value(node.input(index)), x.value().shape[1], made_again_by_broadcasting);
    return Expr::input(node, index).to(x.dtype()).unsqueezed(others);
  };
  const float momentum = node.take_real("momentum", 0.9F);
  const Moments moments(x, others);
  const Expr divisor = moments.deviation(node.take_real("epsilon", 1e-5F));
  const Expr scaled = moments.centred * (parameter(1) / divisor);
  (scaled + parameter(2)).to(input.dtype()).finish();
  for (const size_t output : {1, 2}) {
    if (!node.wants(output)) continue;
    const Expr old = parameter(output + 2) * momentum;
    const Expr running = old + (output == 1 ? moments.mean : moments.variance) * (1 - momentum);
    running.op("Squeeze", {x.integers(others)}).to(Expr::input(node, output + 2).dtype()).finish(output);
  }
}

void define_spelled_norms(Catalog& catalog) {
  catalog.insert(catalog.end(), {
                                    spelled_out("GroupNormalization", 3, import_group_norm),
                                    spelled_out("LpNormalization", 1, import_lp_norm),
                                    spelled_out("MeanVarianceNormalization", 1, import_mean_variance),
                                });
}

}  // namespace octavo
