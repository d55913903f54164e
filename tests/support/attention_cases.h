// Attention layers for kernel tests. Their queries and keys are the free dimensions "queries" and "keys".
#pragma once

#include "support/transformer_layers.h"

namespace octavo::testing {

struct AttentionSpec {
  enum class Layout {
    kMerged,      // Slices of [batch, tokens, Q K V], to [batch, tokens, heads, width].
    kHeadsOuter,  // Dense [batch, heads, tokens, depth], in the caller's memory.
    kGaps,        // The same with bytes between the rows, and K and V shared by the whole batch.
  };
  enum class Mask {
    kNone,
    kPadding,     // [batch, 1, 1, keys]: hides the end of sequence 0, the start of 1, and all of 2.
    kShared,      // [1, 1, queries, keys]: biases, hidden keys, and every fifth row hidden whole.
    kPerHead,     // The same as [batch, heads, queries, keys].
    kTransposed,  // The same as [batch, 1, queries, keys], with the queries innermost.
    kPerQuery,    // The same as [batch, 1, queries, 1].
    kRamp,        // [1, heads, 1, keys], rising or falling steeply, so that the maximum keeps moving.
  };

  int batch = 2, heads = 2, groups = heads, queries = 19, keys = queries, depth = 64, width = depth;
  DType input = DType::kFloat16;
  std::vector<Format> outputs = {{DType::kFloat16}};
  Layout layout = Layout::kMerged;
  Mask mask = Mask::kNone;
  float hidden = -3.4028235e38f;  // What the mask holds for a key that is not to be seen.
  Attention::Causal causal = Attention::Causal::kNo;
  bool zero_empty_rows = false;
  std::optional<Format> probabilities;
  float spread = 1;  // The scores' standard deviation, with the sign of the scale.
};

KernelCase make_attention_case(std::string name, AttentionSpec spec, const Backend& backend);

}  // namespace octavo::testing
