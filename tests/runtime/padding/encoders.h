// Small encoders in the forms that matter to skipping padding. Their inputs are "x" [batch, length, width]
// and "mask" [batch, length], which holds 1 for a real token.
#pragma once

#include "support/tokens.h"

namespace octavo::testing {

struct EncoderSpec {
  enum class Mask {
    kNone,
    kScaled,    // (1 - mask) * fill
    kFilled,    // mask ? 0 : fill
    kBiased,    // The same, plus a bias for each head, query and key.
    kAdditive,  // The input holds 0 or the fill.
  };
  // "tokens" is the last block's result. A head makes one row for each sequence of it, and is the only
  // output.
  enum class Head { kTokens, kCodes, kFirstToken, kMaskedMean, kMaskedMax, kMean, kDecoder };

  Dim batch = Dim::symbol("batch"), length = Dim::symbol("length");
  int width = 32, heads = 2, blocks = 2;
  Mask mask = Mask::kFilled;
  float fill = -3.4028235e38f;
  Head head = Head::kTokens;
  bool quantized = false, causal = false;
  bool pre_norm = false;
  bool time_major = false;  // The blocks work on [length, batch, width].
  bool rotary = false;      // Queries and keys are normed by head and turned by their positions.
  bool dynamic = false;     // A tensor is quantized by its own range.
  bool two_towers = false;  // "x2" and "mask2" go through blocks of their own.
};

Graph make_encoder(const EncoderSpec& spec);

// One string for each sequence: '1' is a real token, and '0' or the string's end is padding.
Batch encoder_inputs(const EncoderSpec& spec, const Graph& graph, const std::vector<std::string>& masks,
                     int64_t length);

}  // namespace octavo::testing
