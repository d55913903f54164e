// Timing an engine, and the result for people.
#pragma once

#include "octavo/context.h"

namespace octavo {

struct LayerTime {
  std::string name, kind;
  double ms = 0;
};

struct Timings {
  std::string device;
  Shapes shapes;
  size_t runs = 0;
  double median_ms = 0, min_ms = 0, p99_ms = 0, samples_per_s = 0, load_ms = 0;
  std::optional<std::vector<LayerTime>> layers;
};

// The figures that follow from each run's milliseconds. The 99th percentile is by nearest rank.
Timings summarize_runs(std::vector<double> milliseconds, int64_t batch);

// Warms up, then runs what `context` has staged, at `shapes`, for about `seconds`. Leaves load_ms at 0.
Timings measure(Context& context, const Description& engine, const Shapes& shapes, double seconds,
                bool profile);

std::string timings_text(const Timings& timings);

}  // namespace octavo
