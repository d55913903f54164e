// The steps that smoothing leaves after a Product, which back ends do in one pass.
#pragma once

#include "plan/layer.h"

namespace octavo {

// A function of the Product's result, and then perhaps a multiplication by a gain.
struct GainedStep {
  const Step* step;
  int gains = kNone;  // A float input: a scalar, or a vector over the channels.
};

// Empty unless those are all of the layer's steps.
std::optional<GainedStep> gained_step(const Layer& layer);

}  // namespace octavo
