// With the weights as an MMA's left operand, a thread gets the sums of just two filters, and so needs few
// constants. pack_left_operand() in cells.h makes those two adjacent channels.
#pragma once

#include "backends/cuda/direct/filters.cuh"

namespace octavo::cuda::stem {

// The codes of two pixels, by pixel and then channel as the sums are. The steps load nothing.
template <class Steps, class Terms>
OCTAVO_INLINE u32 paired_codes(const int (&sums)[4], const Terms& terms, const StepConstants& constants,
                               const Quantizer& quantizer) {
  float y[4];
#pragma unroll
  for (int i = 0; i < 4; ++i)
    y[i] = Steps::apply(rescale(sums[i], element(terms.scale, i % 2), element(terms.bias, i % 2)), nullptr,
                        constants);
  return to_stored<typename Steps::Stores::template At<0>, 4>(y, Steps::quantizer(0, quantizer)).words[0];
}

}  // namespace octavo::cuda::stem
