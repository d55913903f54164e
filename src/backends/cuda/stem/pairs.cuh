// With the weights as an MMA's left operand, a thread gets the sums of just two filters, and so needs few
// constants. pack_left_operand() in cells.h makes those two adjacent channels.
#pragma once

#include "backends/cuda/direct/filters.cuh"

namespace octavo::cuda::stem {

// The same value, but even ptxas no longer knows where it came from. An empty asm hides that only from NVVM.
OCTAVO_INLINE u32 opaque(u32 value) { return __shfl_sync(~0u, value, threadIdx.x % 32); }

// Waits for the loads of these registers. If they could still be on their way when a loop begins, it would
// wait in every turn, on a counter that they share with the loads that it makes for later turns.
template <class T>
OCTAVO_INLINE void settle(T& loaded) {
  u32 words[sizeof(T) / 4];
  memcpy(words, &loaded, sizeof(T));
#pragma unroll
  for (u32& word : words) word = opaque(word);
  memcpy(&loaded, words, sizeof(T));
}

// The codes of two pixels, by pixel and then channel as the sums are. The steps load nothing.
template <class Steps>
OCTAVO_INLINE u32 paired_codes(const float (&sums)[4], const float (&scale)[2], const float (&bias)[2],
                               const StepConstants& constants, const Quantizer& quantizer) {
  float y[4];
#pragma unroll
  for (int i = 0; i < 4; ++i)
    y[i] = Steps::apply(fmaf(sums[i], scale[i % 2], bias[i % 2]), nullptr, constants);
  return to_stored<typename Steps::Stores::template At<0>, 4>(y, Steps::quantizer(0, quantizer)).words[0];
}

}  // namespace octavo::cuda::stem
