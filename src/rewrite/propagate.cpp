// Q and DQ commute exactly with operators that only select elements, which then work on the codes.
#include "rewrite/rounding.h"
#include "rewrite/rules.h"

namespace octavo {
namespace {

size_t data_inputs(const Node& mover) { return mover.is("Concat") ? mover.inputs.size() : 1; }

bool is_view(const Node& node) { return only_rearranges(node) || node.is("Identity"); }

// A Q of the caller's tensor is best done last, by the layer that reads it.
bool is_view_of_input(const Graph& graph, ValueId value) {
  while (graph.value(value).producer != kNone && is_view(graph.node(graph.value(value).producer)))
    value = graph.node(graph.value(value).producer).input(0);
  return graph.is_input(value);
}

bool only_quantized(const Graph& graph, ValueId value) {
  return !graph.is_output(value) && std::ranges::all_of(graph.value(value).readers, [&](NodeId reader) {
    return graph.node(reader).is("QuantizeLinear");
  });
}

// The value that a Pad fills with; 0 for any other node, and empty if it is computed.
std::optional<float> fill_of(const Graph& graph, const Node& node) {
  if (!node.is("Pad") || node.input(2) == kNone) return 0;
  const Tensor fill = graph.constant(node.input(2));
  return fill.size() == 1 ? std::optional(to_floats(fill)[0]) : std::nullopt;
}

int code_of(float value, const Rounding& rounding) {
  return quantize(value, 1 / rounding.scale, rounding.zero_point, rounding.lowest(), rounding.highest());
}

// Adds `mover`, whose data inputs are now codes.
ValueId add_on_codes(Patch& patch, const Node& mover, float fill, const Rounding& rounding) {
  if (!mover.is("Pad")) return patch.add_node(mover);
  const Tensor code = integer_tensor({}, {code_of(fill, rounding)}, rounding.dtype);
  return patch.add_node(with_input(mover, 2, patch.add_constant(mover.name + "_fill", code)));
}

// A Q or DQ node like `like`, whose parameters fit a tensor of any shape.
Node per_tensor(Patch& patch, const Graph& graph, const Node& like, std::string_view op_name, ValueId input) {
  const Rounding rounding = *rounding_of(graph, &like);
  const Tensor scale = cast(float_tensor({}, {rounding.scale}), graph.value(like.input(1)).dtype);
  Node node = make_node(
      op_name, like.name,
      {input, patch.add_constant(like.name + "_scale", scale),
       patch.add_constant(like.name + "_zero", integer_tensor({}, {rounding.zero_point}, rounding.dtype))});
  node.notes.origins = like.notes.origins;
  return node;
}

// The operator that writes the site's input, if it only selects and the site's node may move above it.
const Node* mover_to_cross(const Site& site) {
  const Graph& graph = site.graph;
  if (site.input(0).producer == kNone) return nullptr;
  const Node& mover = graph.node(site.input(0).producer);
  if (role_of(graph, mover) != QuantRole::kMoves || mover.outputs.size() != 1) return nullptr;
  if (is_view_of_input(graph, mover.output())) return nullptr;
  if (!mover.is("Concat") && dequantized_from(graph, mover.input(0))) return nullptr;
  if (graph.only_reader(mover.output()) == nullptr) site.decline("others read the unrounded tensor");
  if (is_pinned_to_float(mover)) site.decline(mover.label() + " is constrained to float");
  return site.declined.empty() ? &mover : nullptr;
}

}  // namespace

// PyTorch narrows codes to seven bits with a Clip between Q and DQ. Rounding keeps order, so the same bounds,
// as real values, can go before the Q, where they fuse.
std::optional<Patch> clip_before_quantize(const Site& site) {
  const Graph& graph = site.graph;
  const Node* quantizer =
      site.node.is("Clip") ? graph.producer(site.node.input(0), "QuantizeLinear") : nullptr;
  const auto rounding = rounding_of(graph, quantizer);
  if (!rounding || !(rounding->scale > 0)) return {};
  Patch patch(graph);
  Node clip = with_input(site.node, 0, quantizer->input(0));
  for (size_t i = 1; i < clip.inputs.size(); ++i) {
    if (clip.inputs[i] == kNone) continue;
    const Tensor bound = graph.constant(clip.inputs[i]);
    if (bound.size() != 1) return site.decline("its bounds are computed");
    const float real =
        dequantize(static_cast<int>(to_integers(bound)[0]), rounding->scale, rounding->zero_point);
    clip.inputs[i] = patch.add_constant(clip.name + "_bound",
                                        cast(float_tensor({}, {real}), graph.value(clip.inputs[0]).dtype));
  }
  patch.replace(site.node.output(), patch.add_node(with_input(*quantizer, 0, patch.add_node(clip))));
  return patch;
}

// Relu commutes with these operators too, and would otherwise stand between them and the Q.
std::optional<Patch> raise_relu(const Site& site) {
  const Graph& graph = site.graph;
  if (!site.node.is("Relu") || site.node.notes.no_fuse || is_pinned_to_float(site.node)) return {};
  const Node* quantizer = graph.only_reader(site.node.output());
  if (quantizer == nullptr || !quantizer->is("QuantizeLinear") || !rounding_of(graph, quantizer)) return {};
  const Node* mover = mover_to_cross(site);
  if (mover == nullptr || fill_of(graph, *mover) != 0.0f) return {};
  Patch patch(graph);
  Node moved = *mover;
  for (size_t i = 0; i < data_inputs(*mover); ++i)
    moved.inputs[i] = patch.add_node(with_input(site.node, 0, mover->inputs[i]));
  patch.replace(site.node.output(), patch.add_node(moved));
  return patch;
}

std::optional<Patch> raise_quantize(const Site& site) {
  const Graph& graph = site.graph;
  const auto rounding = site.node.is("QuantizeLinear") ? rounding_of(graph, &site.node) : std::nullopt;
  const Node* crossed = rounding && rounding->scale > 0 ? mover_to_cross(site) : nullptr;
  const std::optional<float> fill = crossed != nullptr ? fill_of(graph, *crossed) : std::nullopt;
  if (!fill) return {};

  const Node& mover = *crossed;
  Patch patch(graph);
  Node on_codes = mover;
  for (size_t i = 0; i < data_inputs(mover); ++i) {
    on_codes.inputs[i] =
        patch.add_node(per_tensor(patch, graph, site.node, "QuantizeLinear", mover.inputs[i]),
                       graph.value(mover.inputs[i]).name + "_codes");
  }
  patch.replace(site.node.output(), add_on_codes(patch, on_codes, *fill, *rounding));
  return patch;
}

std::optional<Patch> sink_dequantize(const Site& site) {
  const Graph& graph = site.graph;
  const Node& mover = site.node;
  if (role_of(graph, mover) != QuantRole::kMoves || mover.outputs.size() != 1) return {};
  const auto rounding = dequantized_from(graph, mover.input(0));
  if (!rounding || !(rounding->scale > 0)) return {};
  if (is_pinned_to_float(mover)) return site.decline("it is constrained to float");
  // These have kernels, which can store at another scale for free.
  const bool has_kernel =
      mover.is("MaxPool") || mover.is("GlobalMaxPool") || mover.is("Resize") || mover.is("Pad");
  if (has_kernel && only_quantized(graph, mover.output())) return {};
  const std::optional<float> fill = fill_of(graph, mover);
  if (!fill || dequantize(code_of(*fill, *rounding), rounding->scale, rounding->zero_point) != *fill)
    return site.decline("no code stands for its fill value");

  Node on_codes = mover;
  for (size_t i = 0; i < data_inputs(mover); ++i) {
    if (dequantized_from(graph, mover.inputs[i]) != rounding)
      return site.decline("its inputs do not share one scale");
    on_codes.inputs[i] = graph.node(graph.value(mover.inputs[i]).producer).input(0);
  }
  Patch patch(graph);
  const Node* quantizer = graph.producer(on_codes.input(0), "QuantizeLinear");
  const bool takes_quantizer_along =
      is_view(mover) && rounding_of(graph, quantizer) && graph.only_reader(quantizer->output()) != nullptr &&
      graph.only_reader(mover.input(0)) != nullptr && is_view_of_input(graph, quantizer->input(0));
  const ValueId codes =
      takes_quantizer_along
          ? patch.add_node(per_tensor(patch, graph, *quantizer, "QuantizeLinear",
                                      patch.add_node(with_input(mover, 0, quantizer->input(0)))))
          : add_on_codes(patch, on_codes, *fill, *rounding);
  const Node& dequantizer = graph.node(site.input(0).producer);
  patch.replace(mover.output(),
                patch.add_node(per_tensor(patch, graph, dequantizer, "DequantizeLinear", codes)));
  return patch;
}

// The result of Relu lies on its input's grid, so a Q/DQ pair after it changes nothing, and lets an INT8
// product read it.
std::optional<Patch> keep_relu_quantized(const Site& site) {
  const Graph& graph = site.graph;
  if (!site.node.is("Relu") || is_pinned_to_float(site.node)) return {};
  const auto rounding = dequantized_from(graph, site.node.input(0));
  if (!rounding || !(rounding->scale > 0)) return {};
  const bool wanted = std::ranges::any_of(site.output().readers, [&](NodeId reader) {
    const QuantRole role = role_of(graph, graph.node(reader));
    return role == QuantRole::kProduct || role == QuantRole::kMoves;
  });
  if (!wanted) return {};
  const Node& like = graph.node(site.input(0).producer);
  Patch patch(graph);
  const ValueId codes =
      patch.add_node(per_tensor(patch, graph, like, "QuantizeLinear", patch.add_node(site.node)));
  patch.replace(site.node.output(),
                patch.add_node(per_tensor(patch, graph, like, "DequantizeLinear", codes)));
  return patch;
}

}  // namespace octavo
