// Runs the float model over the calibration data, and counts the values of chosen tensors.
#pragma once

#include "quantize/calibrators.h"
#include "quantize/quantize.h"

namespace octavo {

struct Observed {
  int channel_axis;  // kNone if the histogram has one channel for all.
  Histogram histogram;
};

using Observations = std::map<ValueId, Observed>;

// One pass, in memory that does not grow with the data. Each batch is one run. Warns of the first NaN.
// Tensors that are only `watched` are counted without regard to their channels.
Observations observe(const Graph& graph, const std::set<ValueId>& wanted, const std::set<ValueId>& watched,
                     const Calibrator& calibrator, const QuantizeOptions& options,
                     const std::shared_ptr<Backend>& backend, const Observer& observer);

}  // namespace octavo
