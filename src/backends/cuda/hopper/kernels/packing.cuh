// Converts the elements that a kernel gathered from a Source of any layout to the Input of its MMAs.
#pragma once

#include "backends/cuda/convert.cuh"

namespace octavo::cuda::hopper {

// What stands for the real value 0.
template <class Source>
OCTAVO_INLINE Vector<Source, 1> padding_of(float source_zero) {
  Vector<Source, 1> padding{};
  if constexpr (kIs8Bit<Source>) padding.words[0] = int(source_zero);
  return padding;
}

// `values` are the element() of each. `Params` has source_zero, source_scale and packing.
template <class Source, class Input, int kCount, class Params>
OCTAVO_INLINE Vector<Input, kCount> pack_values(const Params& p, float (&values)[kCount]) {
  constexpr bool kCopies = kSame<Source, Input>;
#pragma unroll
  for (float& value : values)
    if (kIs8Bit<Source> && !kCopies) value = (value - p.source_zero) * p.source_scale;
  return to_stored<Input, kCount>(values, kCopies ? Quantizer{1, 0} : p.packing);
}

}  // namespace octavo::cuda::hopper
