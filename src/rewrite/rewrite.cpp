#include "rewrite/rewrite.h"

#include "ops/control_flow.h"
#include "ops/folding.h"
#include "rewrite/found_sizes.h"
#include "rewrite/group_norms.h"
#include "rewrite/recurrences.h"
#include "rewrite/rules.h"
#include "rewrite/suppression_limits.h"

namespace octavo {
namespace {

constexpr Rule kTwins{"merge equal nodes", merge_twins};
constexpr Rule kRepeated{"drop a repeated rounding", drop_repeated_rounding};
constexpr Rule kIdle{"drop what does nothing", drop_identity};
constexpr Rule kViews{"merge views", merge_views};
constexpr Rule kRejoin{"rejoin slices", rejoin_slices};

std::optional<Patch> fold_small_constants(const Site& site) {
  const bool small = site.output().symbolic || folding_cost(site.graph, site.node).is_negligible();
  return small ? fold_constants(site) : std::nullopt;
}

// What is not folded is computed when the engine runs.
Rule folding_for(const Graph& graph) {
  return {"fold constants", can_fold_all(graph) ? fold_constants : fold_small_constants};
}

// What a body captures may have been folded since it was read. Its own rules have to see that.
void take_in_constants(Graph& body, const Graph& outer, const Node& holder, const HeldGraph& held) {
  Patch patch(body);
  for (size_t i = held.parameters; i < body.inputs().size(); ++i) {
    const Value& input = body.value(body.inputs()[i]);
    const Tensor constant = outer.constant(holder.inputs[held.first_input + i]);
    if (constant && !input.readers.empty())
      patch.replace(body.inputs()[i], patch.add_constant(input.name, constant));
  }
  patch.apply(body);
}

}  // namespace

void simplify(Graph& graph, const Observer& observer) {
  const Rule rules[] = {
      folding_for(graph),
      kIdle,
      {"take sizes from the inputs", measure_inputs},
      {"put the weights second", put_weights_second},
      {"settle a quantized constant", settle_quantized_constant},
      kTwins,
      kRepeated,
      kRejoin,
      {"clip before quantizing", clip_before_quantize},
      kViews,
      {"keep the axes of a group norm", unflatten_groups},
      {"merge reshapes", merge_reshapes},
      {"turn ConstantOfShape into Expand", fill_as_expand},
      {"decide a comparison of positions", decide_comparison},
      {"drop a neutral operand", drop_neutral},
      {"move Expand down", sink_expand},
      {"turn a Gather into a view", gather_as_view},
      {"recognize LayerNorm", recognize_layer_norm},
      {"recognize GELU", recognize_gelu},
      {"recognize HardSwish", recognize_hard_swish},
      {"expand BatchNormalization", expand_batch_norm},
      {"fix a product's channels", fix_found_channels},
      {"normalize Gemm", normalize_gemm},
      {"move a Reshape above its product", unflatten_product},
      {"widen to two dimensions", widen_to_two_dimensions},
      {"turn a reduction into a pool", reduce_as_pool},
      {"fold Pad into Conv", fold_pad},
      {"fold a scale or shift into weights", fold_affine},
      {"move a view below an element-wise node", sink_view},
      {"move an element-wise node into a group norm", sink_ungrouping},
  };
  split_recurrences(graph);
  apply_rules(graph, rules, observer);
  limit_suppressions(graph);
  edit_bodies(graph, [&](Graph& body, const Node& holder, size_t index) {
    take_in_constants(body, graph, holder, bodies_of(holder)[index]);
    simplify(body, observer);
    limit_suppressions(body, &graph, &holder);
  });
}

void fuse_for_kernels(Graph& graph, const Observer& observer) {
  const Rule rules[] = {folding_for(graph),
                        kIdle,
                        kTwins,
                        kViews,
                        {"recognize RMSNorm", recognize_rms_norm},
                        {"recognize attention", recognize_attention},
                        {"share repeated heads", share_repeated_heads},
                        {"move a mask above its views", raise_mask},
                        {"take a scale into attention", absorb_scale},
                        {"untangle the views around attention", untangle_views}};
  split_recurrences(graph);
  apply_rules(graph, rules, observer);
}

// Q goes first: a pool or Resize that ends up between DQ and Q then converts as it stores.
void propagate_quantization(Graph& graph, const Observer& observer) {
  const Rule up[] = {folding_for(graph),
                     kTwins,
                     kRepeated,
                     {"spell out a rounding by channel", expand_channel_rounding},
                     {"fold channel scales into weights", fold_channel_scales},
                     {"move Relu up", raise_relu},
                     {"move QuantizeLinear up", raise_quantize}};
  constexpr Rule kDown[] = {kTwins,
                            kRepeated,
                            kRejoin,
                            kViews,
                            {"move DequantizeLinear down", sink_dequantize},
                            {"keep Relu quantized", keep_relu_quantized}};
  apply_rules(graph, up, observer);
  apply_rules(graph, kDown, observer);
}

}  // namespace octavo
