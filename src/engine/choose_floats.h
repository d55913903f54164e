// The search for a cheap set of layers to keep in float. The errors of separate layers add up roughly as
// powers do, which gives an order to try them in; trials of the whole engine have the last word.
#pragma once

#include <functional>
#include <vector>

namespace octavo {

struct FloatCandidate {
  double cost = 0;            // Of running it in float. Positive, and in any unit.
  std::vector<double> noise;  // By output: the error's power over the signal's, with only this layer in INT8.
};

// For each candidate, whether it is in float.
using FloatChoice = std::vector<bool>;

// `passes` is false with no candidate in float, and true with all. The worst output's noise is expected to
// need dividing by `reduction`. The result has passed, and no choice is tried twice.
FloatChoice choose_floats(const std::vector<FloatCandidate>& candidates, double reduction,
                          const std::function<bool(const FloatChoice&)>& passes);

}  // namespace octavo
