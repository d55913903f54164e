// What a model does to its scores between Q·Kᵀ and the Softmax, brought into the form that attention takes:
// one scale, one additive FP32 mask, and a causal flag.
#pragma once

#include "rewrite/shaped_patch.h"

namespace octavo {

struct ScoreStep {
  enum class Kind {
    kScale,     // s * number
    kAdd,       // s + tensor
    kSubtract,  // s - tensor
    kKeepIf,    // tensor ? s : number
    kFillIf,    // tensor ? number : s
    kFloor,     // max(s, number)
  };
  Kind kind;
  ValueId tensor = kNone;
  float number = 0;
  Shape shape;  // Of the scores at this step. Only the axes before the last two differ between steps.
};

// The node as a step on the scores in its input `index`.
std::optional<ScoreStep> score_step(const Graph& graph, const Node& node, size_t index);

class Masking {
 public:
  // `scores` is [batch, heads, queries, keys].
  Masking(const Graph& graph, std::vector<ScoreStep> steps, Shape scores);

  // Empty if the steps can be had in this form.
  std::string why_not() const;
  float scale() const { return scale_from(0); }
  int64_t causal() const { return causal_; }
  // kNone if there is none. Its nodes have no origins, so that those of all layers merge.
  ValueId add_mask(ShapedPatch& patch) const;

 private:
  float scale_from(size_t first) const;
  bool only_scales_and_adds_after(size_t index) const;
  bool take_triangle(const ScoreStep& step, bool alone);
  std::optional<std::vector<ScoreStep>> without_triangle(const ScoreStep& step, int depth);
  ValueId add_operand(ShapedPatch& patch, const ScoreStep& step) const;

  const Graph& graph_;
  std::vector<ScoreStep> steps_;
  Shape scores_;
  int64_t causal_ = 0;
};

}  // namespace octavo
