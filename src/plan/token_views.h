// Finds the tokens in an operand. Layers know only shapes and strides, so a tensor's tokens are told by their
// strides, which follow them through any Transpose, Reshape or Slice of the channels.
#pragma once

#include "plan/plan.h"

namespace octavo {

struct Tokens {
  Dim batch, length;
};

// How far apart a storage's sequences and tokens lie. `batch` is 0 if there is only ever one sequence.
struct TokenStrides {
  Dim batch, token;

  bool operator==(const TokenStrides&) const = default;
};

// The two are equal where a Reshape has merged them. A batch of 1 may have no axis.
struct TokenAxes {
  int batch, token;
  bool batch_inner = false;  // Within a merged axis.

  // Where another axis is after tokens_first().
  int moved(int axis) const;
};

constexpr TokenAxes kAttentionTokens{0, 2}, kMaskKeys{0, 3};

std::optional<TokenAxes> find_tokens(const Operand& operand, const TokenStrides& strides,
                                     const Tokens& tokens);

// The same elements as [batch, tokens, the other axes...]. Empty if those axes have other sizes.
std::optional<Operand> tokens_first(const Operand& operand, const TokenAxes& axes, const Tokens& tokens);

// These take what tokens_first() gives.
inline TokenStrides token_strides(const Operand& view) { return {view.strides[0], view.strides[1]}; }
inline bool varies_by_token(const Operand& view) { return token_strides(view) != TokenStrides{}; }
// The same view of a copy of its storage in which each token's elements lie together, token after token.
// Empty unless the storage is made of whole tokens, and the view keeps within each.
std::optional<Operand> in_token_order(const Operand& view, const Plan& plan);

// Whether the operand reads at most one token of each sequence.
bool reads_one_token(const Operand& operand, const TokenStrides& strides, const Tokens& tokens);

// The layer with tokens_first() of its operands, if no token's result depends on another token.
std::optional<Layer> token_by_token(const Layer& layer, const TokenAxes& axes, const Tokens& tokens);

}  // namespace octavo
