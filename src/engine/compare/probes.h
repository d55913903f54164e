// Looks inside: runs the engine's graph with and without its roundings, and keeps sums over their tensors.
#pragma once

#include "engine/compare/feed.h"
#include "engine/compare/layers.h"
#include "quantize/histogram.h"
#include "quantize/rescaling.h"
#include "rewrite/rounding.h"

namespace octavo {

// What a grid does to the values that the float model has there.
struct RoundingDamage {
  double values = 0, nonzeros = 0, clipped = 0;
  double signal = 0, clipping_noise = 0, rounding_noise = 0;  // Sums of squares, in steps of the grid.
  double range_used = 0;

  void add(std::span<const float> exact, const Rounding& grid);
};

// The engine's graph for the feed's runs, with `probed` as further outputs.
std::shared_ptr<const Executable> make_probed(const Engine::State& engine, const Feed& feed, Graph graph,
                                              const std::vector<ValueId>& probed);

// The largest magnitude of each tensor.
using TensorPeaks = std::map<ValueId, double>;

class Probes {
 public:
  // Finds the peaks of `watched`, and of all results.
  Probes(const Engine::State& engine, const Feed& feed, const Sensitivity& sensitivity,
         const std::vector<ComparedLayer>& layers, const std::set<ValueId>& watched);

  void add(const PairedRun& run);

  // Fills in sqnr_db and clipped_share.
  void report(ComparedLayer& layer) const;
  // By the result of a DQ.
  const std::map<ValueId, RoundingDamage>& damage() const { return damage_; }
  std::vector<TensorHistogram> histograms() const;
  const TensorPeaks& peaks() const { return peaks_; }
  // Of the graph without roundings, against the model.
  const Sqnrs& unrounded() const { return unrounded_; }

  // Frees the two graphs. Nothing can be added afterwards.
  void finish();

 private:
  const Sensitivity& sensitivity_;
  const Rescalings& rescalings_;
  std::optional<Runner> exact_, rounded_;
  std::map<ValueId, Sqnr> built_up_;
  std::map<ValueId, RoundingDamage> damage_;
  std::map<ValueId, Histogram> histograms_;  // By the result of one DQ for each Q.
  TensorPeaks peaks_;
  Sqnrs unrounded_;
};

}  // namespace octavo
