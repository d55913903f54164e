// Runs the float model over the calibration data, and counts the values of chosen tensors.
#pragma once

#include "quantize/calibrators.h"
#include "quantize/peaks.h"
#include "quantize/quantize.h"
#include "quantize/row_sample.h"

namespace octavo {

struct Observed {
  int channel_axis;  // kNone if the histogram has one channel for all.
  Histogram histogram;
  Peaks peaks;  // Only for `auto`.
};

using Observations = std::map<ValueId, Observed>;

struct Calibration {
  Observations tensors;
  RowSamples rows;
  Bindings sizes;  // The largest that each of the inputs' free dimensions had.
};

// One pass, in memory that does not grow with the data. Each batch is one run. Warns of the first NaN.
// Tensors that are only `watched` are counted without regard to their channels. The rows of those `products`
// that read a wanted tensor are sampled.
Calibration observe(const Graph& graph, const std::set<ValueId>& wanted, const std::set<ValueId>& watched,
                    std::vector<NodeId> products, const Calibrator& calibrator,
                    const QuantizeOptions& options, const std::shared_ptr<Backend>& backend,
                    const Observer& observer);

}  // namespace octavo
