// Kernels load and store codes with one scale. A computed tensor that has a scale for each channel, as NNCF
// gives the input of a depthwise convolution, is spelled out as arithmetic around a rounding with scale 1.
#include "rewrite/affine.h"
#include "rewrite/rounding.h"
#include "rewrite/rules.h"

namespace octavo {

std::optional<Patch> expand_channel_rounding(const Site& site) {
  const Graph& graph = site.graph;
  const Node& node = site.node;
  if (node.op->role != QuantRole::kQuantizer || site.input(0).constant || rounding_of(graph, &node))
    return {};
  const bool quantizes = node.is("QuantizeLinear");
  const DType codes = (quantizes ? site.output() : site.input(0)).dtype,
              reals = (quantizes ? site.input(0) : site.output()).dtype;
  const Tensor scales = graph.constant(node.input(1)), zeros = graph.constant(node.input(2));
  if (!is_8bit(codes) || !is_float(reals) || scales.size() < 2 || (node.input(2) != kNone && !zeros))
    return {};

  const int rank = site.output().rank();
  Extents shape(rank - (node.attributes.integer("axis", 1) + rank) % rank, 1);
  shape[0] = scales.size();
  const Extents zero_points = zeros ? to_integers(zeros) : Extents{0};
  const bool one_zero = std::ranges::min(zero_points) == std::ranges::max(zero_points);
  Patch patch(graph);
  const auto by_channel = [&](std::string_view op_name, ValueId x, const Tensor& values) {
    return patch.add_node(
        part_of(node, op_name,
                {x, patch.add_constant(node.name + "_channels", cast(values, reals).reshaped(shape))}));
  };
  const auto plain = [&](ValueId x) {
    return patch.add_node(
        part_of(node, node.op->name,
                {x, patch.add_constant(node.name + "_one", cast(float_tensor({}, {1}), reals)),
                 patch.add_constant(node.name + "_zero",
                                    integer_tensor({}, {one_zero ? zero_points[0] : 0}, codes))}));
  };
  ValueId x = quantizes ? by_channel("Div", node.input(0), scales) : plain(node.input(0));
  if (!one_zero)
    x = quantizes ? by_channel("Add", patch.add_node(part_of(node, "Round", {x})), zeros)
                  : by_channel("Sub", x, zeros);
  patch.replace(node.output(), quantizes ? plain(x) : by_channel("Mul", x, scales));
  return patch;
}

// Each filter of a depthwise convolution reads one channel, so that channel's scale can join the filter's.
std::optional<Patch> fold_channel_scales(const Site& site) {
  const Graph& graph = site.graph;
  const Node* gain = site.node.is("Conv") ? graph.producer(site.node.input(0), "Mul") : nullptr;
  const Node* weights = graph.producer(site.node.input(1), "DequantizeLinear");
  if (gain == nullptr || weights == nullptr || !is_weight(graph, site.node.input(1)) ||
      !dequantized_from(graph, gain->input(0)))
    return {};
  const std::optional<Affine> affine = affine_of(graph, *gain, gain->input(0), 1);
  if (!affine || gain->notes.no_fuse) return {};
  if (site.input(1).shape[1] != 1)
    return site.decline("its filters each read several channels, whose scales differ");
  const std::vector<float> old_scales = to_floats(graph.constant(weights->input(1)));
  if (old_scales.size() > 1 && weights->attributes.integer("axis", 1) % site.input(1).rank() != 0) return {};

  const Extents old_zeros =
      weights->input(2) != kNone ? to_integers(graph.constant(weights->input(2))) : Extents{0};
  const int64_t filters = site.input(1).shape[0].value();
  std::vector<float> scales(filters);
  Extents zeros(filters);
  for (int64_t k = 0; k < filters; ++k) {
    scales[k] = old_scales[k % old_scales.size()] * affine->gain[k * affine->gain.size() / filters];
    zeros[k] = old_zeros[k % old_zeros.size()];
  }
  Patch patch(graph);
  const ValueId scaled = patch.add_node(
      part_of(*weights, "DequantizeLinear",
              {weights->input(0),
               patch.add_constant(weights->name + "_scales",
                                  cast(float_tensor({filters}, scales), site.input(1).dtype)),
               patch.add_constant(weights->name + "_zeros",
                                  integer_tensor({filters}, zeros, graph.value(weights->input(0)).dtype))},
              {{{"axis", int64_t{0}}}}));
  patch.replace(site.node.output(),
                patch.add_node(with_input(with_input(site.node, 0, gain->input(0)), 1, scaled)));
  return patch;
}

}  // namespace octavo
