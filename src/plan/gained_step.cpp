#include "plan/gained_step.h"

#include <algorithm>

namespace octavo {

std::optional<GainedStep> gained_step(const Layer& layer) {
  const std::vector<Step>& steps = layer.steps;
  if (steps.size() != 1 && steps.size() != 3) return {};
  const bool loads_first = steps.size() == 3 && steps[0].kind == Step::Kind::kLoad;
  const Step& function = steps[loads_first ? 1 : 0];
  if (function.kind != Step::Kind::kApply || function.arguments[0] != 0) return {};
  if (steps.size() == 1) return GainedStep{&function};

  const Step &load = steps[loads_first ? 0 : 1], &product = steps[2];
  const auto [first, second] = std::minmax(product.arguments[0], product.arguments[1]);
  if (load.kind != Step::Kind::kLoad || product.kind != Step::Kind::kApply || product.fn != Fn::kMul ||
      first != 1 || second != 2)
    return {};
  const Operand& gains = layer.inputs[load.input];
  if (!is_float(gains.dtype) || spread_of(layer, gains) == Spread::kImage) return {};
  return GainedStep{&function, load.input};
}

}  // namespace octavo
