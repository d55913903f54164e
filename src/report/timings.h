// Timing an engine.
#pragma once

#include <span>

#include "octavo/context.h"

namespace octavo {

struct LayerTime {
  std::string name, kind;
  double ms = 0;
  double tops = 0, gb_per_s = 0;
  // The least time that the roofline allows, and whether arithmetic sets it, or else memory.
  double roofline_ms = 0;
  bool compute_bound = false;
};

struct Timings {
  std::string device;
  Shapes shapes;
  size_t runs = 0, contexts = 1;
  double median_ms = 0, min_ms = 0, p99_ms = 0, samples_per_s = 0, load_ms = 0;
  size_t context_bytes = 0;
  std::optional<Latency> parts;  // With copies: the median of each.
  // With a profile.
  std::optional<std::vector<LayerTime>> layers;
  Roofline roofline;
};

struct TimingOptions {
  double seconds = 2;
  bool copies = false, profile = false;
};

// The figures that follow from each run's milliseconds. The 99th percentile is by nearest rank.
Timings summarize_runs(std::vector<double> milliseconds, int64_t batch);

LayerTime rate_layer(const LayerInfo& layer, double ms, const Roofline& roofline);

// Warms up, then runs what the contexts have staged, at `shapes`, all at once. Leaves load_ms at 0.
Timings measure(const Engine& engine, std::span<Context> contexts, const Shapes& shapes,
                const TimingOptions& options);

}  // namespace octavo
