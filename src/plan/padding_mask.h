// What marks a model's padding, and what follows from that: the value that each mask, and each tensor that a
// mask has multiplied or filled, holds at every padded token.
#pragma once

#include "plan/token_views.h"

namespace octavo {

// An additive mask hides a key at or below this. Models use -10000, the lowest float or -infinity. The key's
// weight is exactly 0 unless its score leads the others' by about as much.
constexpr float kHiddenMask = -5000;

struct PaddedValue {
  float value = 0;
  bool rough = false;  // It hides a key, but something small and unknown was added to it.
};

class PaddingMask {
 public:
  // Empty unless the attention's mask hides keys as an input of the model tells it to.
  static std::optional<PaddingMask> of(const Plan& plan, const Layer& attention);

  const Tokens& tokens() const { return tokens_; }
  // [batch, tokens]. Padding is where it equals flag(), or without one, where it is a mask that hides.
  const Operand& marks() const { return marks_; }
  std::optional<float> flag() const { return flag_; }

  // `view` has its tokens first.
  std::optional<PaddedValue> value_in(const Operand& view) const;
  bool hides_padding(const Layer& attention) const;

 private:
  PaddingMask(const Plan& plan, Tokens tokens) : plan_(&plan), tokens_(std::move(tokens)) {}

  // Takes it that padded tokens have this value in `source`, and follows that through the layers' steps.
  void suppose(const Operand& source, float value);
  void follow_steps(const Layer& layer);

  const Plan* plan_;
  Tokens tokens_;
  Operand marks_;
  std::optional<float> flag_;
  std::multimap<int, std::pair<TokenStrides, PaddedValue>> known_;  // By storage.
};

// The layer that alone writes this storage, or null.
const Layer* only_writer(const Plan& plan, int storage);
// False for weights, and for what follows from the inputs' shapes.
bool is_computed_from_inputs(const Plan& plan, const Operand& operand);

}  // namespace octavo
