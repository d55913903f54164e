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

// Each context runs until it has met both `seconds` and `least_runs`.
struct Pace {
  double seconds = 0;
  size_t least_runs = 0;
  bool copies = false;
  double idle_ms = 0;  // Between one run and the next.
};

struct TimedRun : Latency {
  // Milliseconds into the timing: when the device began it, the host launched it, and the host saw it done.
  double start = 0, enqueue_start = 0, seen = 0;

  double total() const { return upload + compute + download; }
};

// Runs what the contexts have staged, all at once. The runs come in the order in which they began.
std::vector<TimedRun> time_runs(std::span<Context> contexts, const Pace& pace);
// By the host's clock.
double seconds_spanned(std::span<const TimedRun> runs);

template <class Part>
std::vector<double> each_run(std::span<const TimedRun> runs, Part part) {
  std::vector<double> values;
  values.reserve(runs.size());
  for (const TimedRun& run : runs) values.push_back(std::invoke(part, run));
  return values;
}

double median_of(std::vector<double> values);

// The figures that follow from each run's milliseconds. The 99th percentile is by nearest rank.
Timings summarize_runs(std::vector<double> milliseconds, int64_t batch);

LayerTime rate_layer(const LayerInfo& layer, double ms, const Roofline& roofline);

// Warms up, then runs what the contexts have staged, at `shapes`, all at once. Leaves load_ms at 0.
Timings measure(const Engine& engine, std::span<Context> contexts, const Shapes& shapes,
                const TimingOptions& options);

}  // namespace octavo
