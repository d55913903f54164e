// Rounds weights one input at a time, and lets those that are still to be rounded make up for each error as
// far as their inputs are alike. This is GPTQ, in the form that needs one Cholesky factor and no inverse. The
// bias then takes back the mean of what is left.
#pragma once

#include <cmath>

#include "quantize/filters.h"
#include "quantize/grid.h"
#include "quantize/row_sample.h"

namespace octavo {

// What a product reads. The vectors run along the input's channels.
struct SeenInput {
  const RowSample* sample = nullptr;
  // The product reads (x - shift) * factor of the sample's x, rounded to `grid`.
  std::vector<float> factors, shifts;
  Rounding grid;
  std::vector<double> variances;  // Of x in all of the data, which the sample may understate.

  // A sampled value has 8 bits. In a channel whose centre is far from zero for its width, their error alone
  // may leave the grid, and the bias would be corrected for that. Such a channel counts as at its centre.
  float rescaled(uint16_t sampled, int64_t channel) const {
    constexpr float kFarSteps = 8192;
    if (std::abs(shifts[channel] * factors[channel]) > kFarSteps * grid.scale) return 0;
    return (RowSample::widen(sampled) - shifts[channel]) * factors[channel];
  }
  // In steps of the grid, from its zero point.
  float rounded(float value) const;
};

// Improves `codes`, which have the layout of `weights`; `scales` repeat along the output channels, and may
// grow a little. A weight that is zero stays so. With `centred`, returns what to add to the bias, which the
// codes then count on.
std::vector<double> compensate(const Filters& filters, const Tensor& weights, std::vector<float>& scales,
                               const SeenInput& input, bool transposed, bool centred, const Tensor& codes);

}  // namespace octavo
