#include "plan/window_lowering.h"

#include <numeric>

#include "ops/window.h"
#include "plan/node_kinds.h"
#include "rewrite/rounding.h"
#include "rewrite/shaped_patch.h"

namespace octavo {
namespace {

bool is_float_convolution(const Site& site) {
  return (site.node.is("Conv") || site.node.is("ConvTranspose")) && is_narrow_float(site.output().dtype);
}

// [taps][the output's positions]: which of the input's positions is read. One past the last stands for 0.
Extents window_positions(const Site& site, const Extents& input, const Extents& output) {
  const Sliding sliding = sliding_of(site.graph, site.node);
  const int64_t outside = element_count(input), count = element_count(output);
  Extents positions(element_count(sliding.size) * count, outside), tap(sliding.size.size(), 0);
  const bool transposed = site.node.is("ConvTranspose");
  for (auto row = positions.begin(); row != positions.end(); row += count, next_index(tap, sliding.size)) {
    const Extents offsets =
        tap_offsets(sliding, tap, transposed ? input : output, transposed ? output : input);
    for (int64_t i = 0; i < std::ssize(offsets); ++i)
      if (offsets[i] >= 0) row[transposed ? offsets[i] : i] = transposed ? i : offsets[i];
  }
  return positions;
}

}  // namespace

std::optional<Patch> split_computed_bias(const Site& site) {
  const Node& node = site.node;
  if (!is_float_convolution(site) || node.input(2) == kNone) return {};
  if (site.input(2).constant && is_weight(site.graph, node.input(1))) return {};
  Extents spatial(site.output().rank() - 2);
  std::iota(spatial.begin(), spatial.end(), 1);
  ShapedPatch patch(site.graph, node.name);
  const ValueId bias = patch.add("Unsqueeze", {node.input(2), patch.integers(spatial)});
  const ValueId bare = patch.add_node(with_input(node, 2, kNone));
  return patch.replacing(node.output(), patch.add_node(part_of(node, "Add", {bare, bias})));
}

// No kernel can pack weights that come at run time, but a MatMul takes any two tensors.
std::optional<Patch> multiply_gathered_windows(const Site& site) {
  constexpr double kMostPositions = 1 << 24;
  const Node& node = site.node;
  if (!is_float_convolution(site) || is_weight(site.graph, node.input(1)) || node.input(2) != kNone)
    return {};
  Shape input = site.input(0).shape, output = site.output().shape;
  const Dim batch = input[0], channels = input[1], filters = output[1];
  input[0] = input[1] = output[0] = output[1] = 1;
  if (!channels.is_constant() || !is_constant(input) || product(input) == 0)
    return site.decline("its sizes are free");
  const int64_t groups = node.attributes.integer("group", 1), count = product(output).value();
  const Shape& kernel = site.input(1).shape;
  const int64_t taps = product({kernel.begin() + 2, kernel.end()}).value();
  if (static_cast<double>(taps) * static_cast<double>(count) > kMostPositions)
    return site.decline("it is too large");

  ShapedPatch patch(site.graph, node.name);
  patch.offer(node.input(0));
  const Dim own_channels = channels.value() / groups, own_filters = filters.value() / groups;
  const ValueId flat = patch.reshape(shaped(site.graph, node.input(0)), {batch, channels, product(input)}).id;
  const ValueId padded = patch.add("Pad", {flat, patch.integers({0, 0, 0, 0, 0, 1})});
  const Tensor positions =
      integer_tensor({taps, count}, window_positions(site, evaluate(input), evaluate(output)), DType::kInt32);
  const ValueId windows = patch.add_node(
      part_of(node, "Gather", {padded, patch.add_constant(node.name + "_positions", positions)},
              {{{"axis", int64_t{2}}}}));
  const Shaped columns =
      patch.reshape({windows, {batch, channels, taps, count}}, {batch, groups, own_channels * taps, count});
  Shaped rows = shaped(site.graph, node.input(1));
  if (node.is("ConvTranspose"))
    rows = patch.transpose(patch.reshape(rows, {groups, own_channels, own_filters, taps}), {0, 2, 1, 3});
  rows = patch.reshape(rows, {groups, own_filters, own_channels * taps});
  Node multiplied = part_of(node, "MatMul", {rows.id, columns.id});
  multiplied.name = node.name;
  const Shaped result{patch.add_node(multiplied), {batch, groups, own_filters, count}};
  return patch.replacing(node.output(), patch.reshape(result, site.output().shape).id);
}

// Each of a channel's neighbours is a view of the padded input, so one map does the rest.
std::optional<Patch> split_local_response(const Site& site) {
  constexpr int64_t kMostNeighbours = 31;
  const Node& node = site.node;
  if (!node.is("LRN") || !is_narrow_float(site.output().dtype) || !site.output().shape[1].is_constant())
    return {};
  const int64_t size = node.attributes.integer("size"), channels = site.output().shape[1].value();
  const float alpha = node.attributes.real("alpha", 1e-4F), bias = node.attributes.real("bias", 1);
  if (size > kMostNeighbours) return site.decline("it sums too many channels");
  if (!(alpha > 0 && bias > 0)) return site.decline("what it raises to a power may not be positive");

  ShapedPatch patch(site.graph, node.name);
  const auto op = [&](std::string_view name, std::vector<ValueId> inputs) {
    return patch.add_node(part_of(node, name, std::move(inputs)));
  };
  const auto number = [&](float x) {
    return patch.add_constant(node.name + "_constant", float_tensor({}, {x}));
  };
  const ValueId x = add_cast(patch, site.graph, node.input(0), DType::kFloat32), axis = patch.integers({1});
  const ValueId padded = op("Pad", {x, patch.integers({(size - 1) / 2, size / 2}), kNone, axis});
  ValueId squares = kNone, own = kNone;
  for (int64_t first = 0; first < size; ++first) {
    const ValueId neighbour =
        op("Slice", {padded, patch.integers({first}), patch.integers({first + channels}), axis});
    const ValueId square = op("Mul", {neighbour, neighbour});
    squares = first == 0 ? square : op("Add", {squares, square});
    if (first == (size - 1) / 2) own = neighbour;
  }
  const ValueId base =
      op("Add", {op("Mul", {squares, number(alpha / static_cast<float>(size))}), number(bias)});
  // Unlike Pow, these two are vectorized.
  const ValueId factor =
      op("Exp", {op("Mul", {op("Log", {base}), number(-node.attributes.real("beta", 0.75F))})});
  ValueId y = op("Mul", {own, factor});
  if (site.output().dtype != DType::kFloat32)
    y = patch.add_node(part_of(node, "Cast", {y}, {{{"to", static_cast<int64_t>(site.output().dtype)}}}));
  return patch.replacing(node.output(), y);
}

}  // namespace octavo
