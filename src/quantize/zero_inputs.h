// An input that is all zeros in calibration, as a state or a mask often is, says nothing of its real values.
#pragma once

#include "quantize/observe.h"

namespace octavo {

struct ZeroInputs {
  // What is computed from such an input. The signs and the weak channels that calibration saw prove nothing.
  std::set<ValueId> downstream;
  // Tensors that hold copies of a part that was all zeros, each with that part. They have no range.
  std::map<ValueId, ValueId> holders;
};

// The tensors that find_zero_inputs() needs observed.
std::set<ValueId> possible_zeros(const Graph& graph);

// Warns of each such input.
ZeroInputs find_zero_inputs(const Graph& graph, const Observations& observations, const Observer& observer);

}  // namespace octavo
