// Runs a few samples through the engine's graph with only some of its layers quantized.
#pragma once

#include "engine/compare/probes.h"

namespace octavo {

class LayerTrials {
 public:
  // The examples' outputs are those of the graph without roundings, so that only these count as errors.
  LayerTrials(const Engine::State& engine, const Feed& feed, const Sensitivity& sensitivity,
              std::vector<Batch> inputs);

  // The worst output's ratio, with these parts of each of Sensitivity::layers() rounded.
  double run(std::span<const LayerParts> parts) const;
  double alone(const ComparedLayer& layer, LayerParts parts) const;

  const Sensitivity& sensitivity() const { return sensitivity_; }

 private:
  const std::shared_ptr<Backend>& backend_;
  const Feed& feed_;
  const Sensitivity& sensitivity_;
  std::vector<Example> examples_;
};

// For a layer that has parts, and its alone_db. Takes at most two trials.
Blame find_blame(const ComparedLayer& layer, const LayerTrials& trials, const Probes& probes,
                 const Rescalings& rescalings);

}  // namespace octavo
