// The constants that turn the sums of an inner link into codes.
//
// Converting a sum to float takes as long as the rest of that. But an integer added to the bits of a float M
// between 2^23 and 2^24 gives the float M + sum, and the MMAs and dp4a add it for nothing. The bias must then
// lose M * scale, which rounds it. So each channel gets an M for which that rounding changes no code.
#pragma once

#include "backends/cuda/separable/params.h"
#include "plan/layer.h"

namespace octavo::cuda::separable {

struct LinkTerms {
  std::vector<PairTerms> pairs;  // For whole groups of 16 channels.
  bool floats;                   // The offsets make floats of the sums. It fails for few layers with a clip.
};

// Of a plain convolution with one output of 8 bits.
LinkTerms terms_of(const Layer& link);

}  // namespace octavo::cuda::separable
