// What `auto` does beyond the other calibrators, in the order in which the quantizer asks for it.
#pragma once

#include "quantize/channel_factors.h"
#include "quantize/compensate.h"
#include "quantize/factors.h"
#include "quantize/rescaling.h"
#include "quantize/scales.h"

namespace octavo {

class Aids {
 public:
  // Chooses the factors. Only equalize() changes the graph. The tensors and weights in `fixed` never change.
  Aids(Graph& graph, const std::vector<Group>& groups, const Placement& placement,
       const Calibration& calibration, const GridRules& rules, const std::set<ValueId>& fixed,
       const Observer& observer);

  // What a calibrated tensor will hold, with each value counted by its importance.
  Distribution expected(ValueId id) const;
  // What it held in calibration, rescaled as the engine will have it.
  std::vector<Histogram::Bin> rescaled_bins(ValueId id) const;
  // Empty if too little is known of the product's input.
  std::optional<SeenInput> seen_input(NodeId product, const Grids& grids) const;
  // Moves the products that INT8 would ruin to `why_float`.
  void spare_hopeless(Placement& placement, const Grids& grids);
  // Makes the reads and the grids follow the tensors that this adds.
  Rescalings equalize(std::vector<Read>& reads, Grids& grids);

 private:
  void index_members();
  ChannelFactors rescaling_of(ValueId id) const;

  Graph& graph_;
  const Calibration& calibration_;
  const Observer& observer_;
  int threads_;
  Statistics statistics_;
  Importance importance_;
  std::vector<Family> families_;  // Those that have factors.
  std::unordered_map<ValueId, std::pair<const Family*, const Member*>> members_;
};

}  // namespace octavo
