// How large a float tensor can get, and how large it is likely to be.
//
// Along its last axis a tensor is gain * n + e, where n is a vector no longer than 1 and |e| <= spread. A
// normalized row has that form whatever it was made from, and a product of it is at most the L2 norm of
// gain * weights, which is far less than what a bound on each element would give.
#pragma once

#include <cmath>

#include "plan/draft.h"

namespace octavo {

struct Magnitude {
  struct Channel {
    float gain = 0, spread = INFINITY;
    float typical = 1;  // An estimate of the root mean square, if the caller's inputs have 1.

    float bound() const { return gain + spread; }
  };
  std::vector<Channel> channels{1};  // One for each position along the last axis, or one for all.

  // One channel that holds for every element, in whatever order.
  Channel overall() const;
  bool fits_fp16() const { return overall().bound() <= kLargestHalf; }
  bool likely_overflows_fp16() const;
};

// By value, for what the drafts read and write. Bounds are proved but for those of convolutions: nothing
// limits a picture, so these are given a generous multiple of their weights' norm.
std::vector<Magnitude> find_magnitudes(const Graph& graph, const std::vector<Draft>& drafts,
                                       const Bindings& typical);

}  // namespace octavo
