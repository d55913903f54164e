// Every rule. rewrite.cpp puts them in order.
#pragma once

#include "rewrite/rule.h"

namespace octavo {

// constants.cpp
std::optional<Patch> fold_constants(const Site& site);
std::optional<Patch> settle_quantized_constant(const Site& site);

// redundancy.cpp
std::optional<Patch> drop_identity(const Site& site);
std::optional<Patch> merge_twins(const Site& site);
std::optional<Patch> merge_views(const Site& site);
std::optional<Patch> merge_reshapes(const Site& site);
std::optional<Patch> drop_repeated_rounding(const Site& site);
std::optional<Patch> rejoin_slices(const Site& site);

// hard_swish.cpp
std::optional<Patch> recognize_hard_swish(const Site& site);

// gelu.cpp
std::optional<Patch> recognize_gelu(const Site& site);

// norms.cpp
std::optional<Patch> recognize_layer_norm(const Site& site);
std::optional<Patch> recognize_rms_norm(const Site& site);

// attention.cpp
std::optional<Patch> recognize_attention(const Site& site);

// attention_operands.cpp
std::optional<Patch> untangle_views(const Site& site);
std::optional<Patch> share_repeated_heads(const Site& site);
std::optional<Patch> raise_mask(const Site& site);
std::optional<Patch> absorb_scale(const Site& site);

// shaped_patch.cpp
std::optional<Patch> measure_inputs(const Site& site);

// broadcasts.cpp
std::optional<Patch> fill_as_expand(const Site& site);
std::optional<Patch> sink_expand(const Site& site);
std::optional<Patch> decide_comparison(const Site& site);
std::optional<Patch> drop_neutral(const Site& site);

// gathers.cpp
std::optional<Patch> gather_as_view(const Site& site);

// affine.cpp
std::optional<Patch> expand_batch_norm(const Site& site);
std::optional<Patch> fold_affine(const Site& site);

// forms.cpp
std::optional<Patch> normalize_gemm(const Site& site);
std::optional<Patch> put_weights_second(const Site& site);
std::optional<Patch> unflatten_product(const Site& site);
std::optional<Patch> widen_to_two_dimensions(const Site& site);
std::optional<Patch> reduce_as_pool(const Site& site);
std::optional<Patch> fold_pad(const Site& site);

// sink_views.cpp
std::optional<Patch> sink_view(const Site& site);

// channel_rounding.cpp
std::optional<Patch> expand_channel_rounding(const Site& site);
std::optional<Patch> fold_channel_scales(const Site& site);

// propagate.cpp
std::optional<Patch> clip_before_quantize(const Site& site);
std::optional<Patch> raise_relu(const Site& site);
std::optional<Patch> raise_quantize(const Site& site);
std::optional<Patch> sink_dequantize(const Site& site);
std::optional<Patch> keep_relu_quantized(const Site& site);

}  // namespace octavo
