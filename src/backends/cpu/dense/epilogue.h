// From a Product's sums to its outputs. Linear steps, or a common activation and perhaps a gain for each
// channel, take a single pass if there is one store. All else becomes a tile of floats for direct/steps.h.
#pragma once

#include "backends/cpu/dense/tactic.h"
#include "backends/cpu/direct/steps.h"

namespace octavo::cpu::dense {

class Epilogue {
 public:
  // `product` is the layer's own, or its subpixel_product(). `shifted` says that the sums' offsets may be
  // other than 0.
  Epilogue(const Layer& layer, const Product& product, const Tactic& tactic, bool shifted);

  // The constants for one call.
  Finish bind(const Call& call) const;
  // Here sums.pixels may be null, for consecutive pixels, and so may sums.offsets, for zeros.
  void finish(const Call& call, const Finish& bound, Sums sums) const;

 private:
  bool fuse(const LinearSteps& steps, const Finishers& finishers, bool shifted);
  bool fuse_activation(const Finishers& finishers);
  void finish_by_steps(const Call& call, const Finish& bound, const Sums& sums) const;
  double headroom(const LinearSteps& steps) const;

  const Layer& layer_;
  const Product& product_;
  std::vector<float> scale_, bias_;
  Finish constants_;
  int subpixels_;
  int residual_ = kNone, gains_ = kNone;
  float largest_gain_ = 0;  // That the single pass takes.
  FinishFunction function_, to_floats_;
  std::optional<Steps> steps_;
};

}  // namespace octavo::cpu::dense
