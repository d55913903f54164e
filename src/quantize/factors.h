// Chooses a family's factors. Raising a weak channel gives it more of the tensor's steps, but shrinks its
// weights, which then get fewer of theirs. The factors minimize the sum of both errors, as seen downstream.
#pragma once

#include "quantize/families.h"
#include "quantize/importance.h"

namespace octavo {

struct Evidence {
  const Observations& observations;
  const Statistics& statistics;
  const Importance& importance;
  const std::map<ValueId, Freedom>& freedoms;  // Of the tensors that will be rounded by calibration.
};

// Sets its factors and shifts, unless they would gain next to nothing. Returns the gain in dB. No tensor's
// largest magnitude shrinks, so that its range still covers the tensor of the user's model.
double choose_factors(const Graph& graph, const Evidence& evidence, Family& family);

}  // namespace octavo
