// Operators that exist only while a graph is planned. No file holds them: the stored and the exported graph
// spell them out in standard nodes, and fuse_for_kernels() (rewrite/rewrite.h) finds them there again.
#pragma once

#include <string_view>

#include "graph/operator.h"

namespace octavo {

// X / sqrt(mean(X^2) + epsilon) over the axes from `axis` on. Attributes: axis, epsilon. A gain is a Mul.
constexpr std::string_view kRmsNorm = "octavo.RmsNorm";

// As Attention in plan/layer.h. Inputs: Q, K and V of rank 4; an optional FP32 mask of rank 4, whose axes
// have size 1 wherever it does not vary; and an optional constant scale and zero point that round the
// probabilities. Attributes: scale; causal, as Attention::Causal counts; zero_empty_rows.
constexpr std::string_view kAttention = "octavo.Attention";

// The first elements of input 0 along the attribute `axis`: as many as input 1, one INT64, says, or all that
// there are. That is its one found size. It moves no data, and the host reads only the count.
constexpr std::string_view kTrim = "octavo.Trim";

// Null for any other name. They are not in the registry, so that no file can name them.
const Operator* find_fused_operator(std::string_view name);

}  // namespace octavo
