// LpPool, GlobalLpPool, MaxUnpool and DeformConv, which are spelled out in operators that have kernels.
#include <numeric>
#include <utility>

#include "ops/expression.h"
#include "ops/rules.h"
#include "ops/sizes.h"
#include "ops/window.h"

namespace octavo {
namespace {

// `sum` adds up the powers that it is given.
template <class Sum>
void finish_lp_pool(Import& node, Sum sum) {
  const int64_t p = node.take_integer("p", 2);
  if (p < 1 || p > kMaxExtent) invalid(fmt::format("its p is {}", p));
  const Expr input = Expr::input(node, 0), x = input.widened();
  require_float(input.value());
  require_rank(input.value(), 3, kAnyNumber);
  const auto power = static_cast<double>(p);
  const Expr total = sum(p == 2 ? x * x : p == 1 ? x.op("Abs") : x.op("Abs").op("Pow", {power}));
  (p == 2 ? total.op("Sqrt") : p == 1 ? total : total.op("Pow", {1 / power})).to(input.dtype()).finish();
}

// An average does not count what hangs over the padding, so zeros take the place of ceil_mode.
ValueId without_ceil_mode(Import& node, ValueId x) {
  const Shape input = node.value(x).shape;
  const Sliding wanted = slide_pool(node.attributes, input);
  node.take_integer("ceil_mode", 0);
  if (slide_pool(node.attributes, input).output == wanted.output) return x;
  Extents pads(2 * input.size());
  for (size_t axis = 0; axis < wanted.size.size(); ++axis) {
    const Dim missing =
        wanted.covered(axis) - input[axis + 2] - wanted.pad_before[axis] - wanted.pad_after[axis];
    pads[input.size() + axis + 2] =
        missing.is_constant() ? std::max<int64_t>(missing.value(), 0) : wanted.strides[axis] - 1;
  }
  x = node.step("Pad", {x, node.integers("pads", pads)});
  if (slide_pool(node.attributes, node.value(x).shape).output != wanted.output)
    unsupported("an LpPool over free sizes whose ceil_mode may start a window in the padding");
  return x;
}

void import_lp_pool(Import& node) {
  finish_lp_pool(node, [&](const Expr& powers) {
    const ValueId padded = without_ceil_mode(node, powers.id());
    Attributes window = std::exchange(node.attributes, {});
    window.values["count_include_pad"] = int64_t{1};
    const Expr mean(node, node.main_step("AveragePool", {padded}, window));
    return mean * static_cast<double>(element_count(window.integers("kernel_shape")));
  });
}

void import_global_lp_pool(Import& node) {
  finish_lp_pool(node, [](const Expr& powers) {
    Extents axes(powers.rank() - 2);
    std::iota(axes.begin(), axes.end(), 2);
    return powers.reduced("ReduceSum", axes, true);
  });
}

// Removes the attributes, and returns the shape that a ConvTranspose with this window would give.
ValueId unpooled_shape(Import& node) {
  const Value input = node.value(node.input(0));
  require_rank(input, 3, kAnyNumber);
  const Sliding sliding = slide_pool(node.attributes, input.shape);
  for (const char* name : {"kernel_shape", "pads", "strides"}) node.attributes.values.erase(name);
  if (node.has_input(2)) return node.input(2);
  Extents factors{1, 1}, rest{0, 0};
  for (size_t axis = 0; axis < sliding.size.size(); ++axis) {
    factors.push_back(sliding.strides[axis]);
    rest.push_back(sliding.size[axis] - factors.back() -
                   (sliding.pad_before[axis] + sliding.pad_after[axis]).value());
  }
  const ValueId stretched =
      node.step("Mul", {node.step("Shape", {node.input(0)}), node.integers("strides", factors)});
  return node.step("Add", {stretched, node.integers("rest", rest)});
}

void import_max_unpool(Import& node) {
  const Value input = node.value(node.input(0));
  const ValueId zeros =
      node.step("ConstantOfShape", {unpooled_shape(node)}, {{{"value", Tensor(input.dtype, {1})}}});
  require_rank(node.value(zeros), input.rank(), input.rank());
  const auto flat = [&](ValueId x) { return node.step("Reshape", {x, node.integers("shape", {-1})}); };
  const std::vector arguments{flat(zeros), unsqueeze(node, flat(node.input(1)), {1}), flat(node.input(0))};
  const ValueId scattered = node.main_step("ScatterND", arguments, node.attributes);
  node.finish("Reshape", {scattered, node.step("Shape", {zeros})}, {{{"allowzero", int64_t{1}}}});
}

// Where each tap of each window samples along one spatial axis, from -1 to 1 as GridSample has it. `offsets`
// is [batch * offset groups, taps, axes, positions...].
ValueId sampled_coordinates(Import& node, const Sliding& sliding, ValueId offsets, int axis) {
  const int axes = static_cast<int>(sliding.size.size());
  std::vector<float> taps;
  Extents tap(axes, 0);
  do {
    taps.push_back(
        0.5F + static_cast<float>(tap[axis] * sliding.dilations[axis] - sliding.pad_before[axis].value()));
  } while (next_index(tap, sliding.size));
  const Expr all(node, offsets);
  const Expr starts =
      all.positions(axis + 3).to(DType::kFloat32) * static_cast<double>(sliding.strides[axis]);
  const Expr within =
      Expr(node, node.constant("taps", float_tensor({std::ssize(taps)}, taps))).along(1, all.rank());
  const Expr regular = starts.along(axis + 3, all.rank()) + within;
  const Expr half = Expr::input(node, 0).size(axis + 2).to(DType::kFloat32) * 0.5;
  const Expr own = all.op("Slice", {all.integers({axis}), all.integers({axis + 1}), all.integers({2})});
  return ((own + regular - half) / half).id();
}

// GridSample takes every tap of every window, and a pointwise convolution multiplies them.
void import_deformable(Import& node) {
  const ValueId x = node.input(0), offsets = node.input(2);
  const Value input = node.value(x), weights = node.value(node.input(1));
  require_rank(input, 3, kAnyNumber);
  for (const ValueId other : {node.input(1), offsets})
    require_rank(node.value(other), input.rank(), input.rank());
  const int64_t groups = node.take_integer("offset_group", 1);
  if (groups < 1 || groups > kMaxExtent) invalid(fmt::format("it has {} offset groups", groups));
  const Sliding sliding = slide_convolution(node.attributes, input.shape, weights.shape);
  for (const char* name : {"dilations", "kernel_shape", "pads", "strides"})
    node.attributes.values.erase(name);
  const int axes = input.rank() - 2;
  const int64_t taps = element_count(sliding.size);
  std::vector<Assumption> of_free_sizes;
  require_broadcasts_to(node.value(offsets),
                        slid_shape(sliding, input.shape, groups * taps * axes, of_free_sizes), of_free_sizes);

  const auto times = [&](ValueId size, int64_t factor) {
    return node.step("Mul", {size, node.integers("factor", {factor})});
  };
  const auto sizes_from = [&](ValueId tensor, int64_t axis) {
    return node.step("Shape", {tensor}, {{{"start", axis}}});
  };
  const ValueId batch = size_along(node, x, 0), channels = size_along(node, x, 1),
                images = times(batch, groups);
  const ValueId positions = sizes_from(offsets, 2);
  const ValueId tall = times(size_along(node, offsets, 2), taps), rest = sizes_from(offsets, 3);

  const ValueId apart = reshape_to(node, node.cast_to(offsets, DType::kFloat32),
                                   {images, node.integers("taps", {taps, axes}), positions});
  std::vector<ValueId> coordinates;
  for (int axis = axes; axis-- > 0;) coordinates.push_back(sampled_coordinates(node, sliding, apart, axis));
  const ValueId joined =
      Expr(node, node.step("Concat", coordinates, {{{"axis", int64_t{2}}}})).moved(2, axes + 2).id();
  const ValueId grid = reshape_to(node, joined, {images, tall, rest, node.integers("axes", {axes})});
  const ValueId width = node.step("Div", {channels, node.integers("groups", {groups})});
  ValueId sampled = node.step("GridSample", {reshape_to(node, x, {images, width, sizes_from(x, 2)}), grid});
  if (node.has_input(4))
    sampled = node.step(
        "Mul", {sampled, reshape_to(node, node.input(4), {images, node.integers("one", {1}), tall, rest})});

  Extents pointwise(input.rank(), 1);
  pointwise[0] = weights.shape[0].value();
  pointwise[1] = weights.shape[1].value() * taps;
  const std::vector arguments{reshape_to(node, sampled, {batch, times(channels, taps), positions}),
                              reshape_to(node, node.input(1), {node.integers("shape", pointwise)}),
                              node.optional_input(3)};
  node.finish("Conv", arguments, node.attributes);
}

}  // namespace

void define_spelled_windows(Catalog& catalog) {
  catalog.insert(catalog.end(), {
                                    spelled_out("DeformConv", 5, import_deformable),
                                    spelled_out("GlobalLpPool", 1, import_global_lp_pool),
                                    spelled_out("LpPool", 1, import_lp_pool),
                                    spelled_out("MaxUnpool", 3, import_max_unpool),
                                });
}

}  // namespace octavo
