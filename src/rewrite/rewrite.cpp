#include "rewrite/rewrite.h"

#include "rewrite/rules.h"

namespace octavo {
namespace {

constexpr Rule kFold{"fold constants", fold_constants};
constexpr Rule kTwins{"merge equal nodes", merge_twins};
constexpr Rule kRepeated{"drop a repeated rounding", drop_repeated_rounding};
constexpr Rule kRejoin{"rejoin slices", rejoin_slices};

}  // namespace

void simplify(Graph& graph, const Observer& observer) {
  constexpr Rule kRules[] = {
      kFold,
      {"drop what does nothing", drop_identity},
      {"put the weights second", put_weights_second},
      {"settle a quantized constant", settle_quantized_constant},
      kTwins,
      kRepeated,
      kRejoin,
      {"clip before quantizing", clip_before_quantize},
      {"merge views", merge_views},
      {"recognize HardSwish", recognize_hard_swish},
      {"expand BatchNormalization", expand_batch_norm},
      {"normalize Gemm", normalize_gemm},
      {"widen to two dimensions", widen_to_two_dimensions},
      {"turn a reduction into a pool", reduce_as_pool},
      {"fold Pad into Conv", fold_pad},
      {"fold a scale or shift into weights", fold_affine},
      {"move a view below an element-wise node", sink_view},
  };
  apply_rules(graph, kRules, observer);
}

void fuse_for_kernels(Graph& graph, const Observer& observer) {
  constexpr Rule kRules[] = {kFold, kTwins};
  apply_rules(graph, kRules, observer);
}

// Q goes first: a pool or Resize that ends up between DQ and Q then converts as it stores.
void propagate_quantization(Graph& graph, const Observer& observer) {
  constexpr Rule kUp[] = {kFold,
                          kTwins,
                          kRepeated,
                          {"spell out a rounding by channel", expand_channel_rounding},
                          {"fold channel scales into weights", fold_channel_scales},
                          {"move Relu up", raise_relu},
                          {"move QuantizeLinear up", raise_quantize}};
  constexpr Rule kDown[] = {kTwins,
                            kRepeated,
                            kRejoin,
                            {"move DequantizeLinear down", sink_dequantize},
                            {"keep Relu quantized", keep_relu_quantized}};
  apply_rules(graph, kUp, observer);
  apply_rules(graph, kDown, observer);
}

}  // namespace octavo
