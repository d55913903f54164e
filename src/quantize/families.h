// One scale serves all of a tensor's channels, so weak channels get few steps. But a channel can be
// multiplied where it is made and divided again in the weights that read it. A family is the tensors between
// those two places, which must all take the same factors.
#pragma once

#include "quantize/channel_paths.h"
#include "quantize/placement.h"
#include "quantize/statistics.h"

namespace octavo {

struct Member {
  // How it comes by its factors.
  enum class Source {
    kInputs,    // From the members that its node reads. If that adds a constant, the constant takes them too.
    kWeights,   // A product's weights and bias take them.
    kGain,      // So do a LayerNormalization's gain and shift, or the constant of a Mul.
    kAppended,  // The tensor stays as it is, and its `takers` read a Mul of it, which joins its layer.
  };
  Channels channels;
  int64_t count = 0;
  Source source = Source::kInputs;
  std::vector<NodeId> takers;  // The readers that see it rescaled.
  bool shiftable = false;
};

// Its members become (x - shift) * factor, the shift being for the shiftable ones.
struct Family {
  std::vector<Member> members;  // The first is a calibrated tensor.
  std::vector<bool> pinned;     // By channel: something needs it as it is.
  bool linear = true;           // No activation or maximum lies within it, so its factors may be negative.
  // Empty until they are chosen, and if they are not worth having.
  std::vector<float> factors, shifts;

  std::vector<float> factors_of(const Member& member) const;
  std::vector<float> shifts_of(const Member& member) const;  // Empty for none.
};

// The families of the calibrated tensors. The tensors and weights in `fixed` do not change.
std::vector<Family> find_families(const Graph& graph, const std::vector<Group>& groups,
                                  const std::vector<Read>& reads, const Observations& observations,
                                  const std::set<ValueId>& fixed);

}  // namespace octavo
