// Recognizes a chain of a matrix product and the attention that reads its result as Q, K and V.
#pragma once

#include "backends/cuda/attention/tactic.h"
#include "backends/cuda/qkv/kernels/params.h"

namespace octavo::cuda::qkv {

struct Problem {
  const Chain& chain;
  const Layer& projection;
  attention::Problem attending;
  int heads;
  Dim sequences, tokens;
  bool tokens_outermost;  // The product's rows are [token][sequence], and not [sequence][token].

  int depth() const { return attending.depth; }
  int head_filters() const { return kParts * depth(); }
  // An MMA has at most 256 filters, and in INT8 a multiple of 16.
  int mma_filters() const {
    return head_filters() <= 256 ? head_filters() : head_filters() % 32 == 0 ? head_filters() / 2 : depth();
  }
  int input_bytes() const;  // Of a row.
  // [head][Q, K, V][depth]: the product's filter that gives this element.
  std::vector<int> filters() const;
};

// Empty unless the kernel covers the layer, which must outlive the result.
std::optional<Problem> problem_of(const Layer& layer);

}  // namespace octavo::cuda::qkv
