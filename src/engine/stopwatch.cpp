#include "engine/stopwatch.h"

#include <algorithm>
#include <chrono>

#include "base/arrays.h"
#include "runtime/timing_inputs.h"

namespace octavo {
namespace {

constexpr double kLapMs = 10;
constexpr int kMostRuns = 20, kProfiles = 5;
// A plan that trails gets at least this many laps, and short ones go on for long enough to outlast a busy
// spell.
constexpr size_t kLaps = 5;
constexpr auto kRaceTime = std::chrono::milliseconds(700);
constexpr double kNoiseShare = 0.1, kNoiseMs = 0.02;

Bindings timed_sizes(const Executable& executable) {
  Bindings sizes = executable.plan->typical;
  if (!executable.backend->traits().host_memory) return sizes;
  for (const Port& port : executable.plan->inputs) {
    const std::optional<std::string> batch =
        port.shape.size() < 2 ? std::nullopt : port.shape[0].symbol_name();
    if (batch && port.range && !port.range->min.empty())
      sizes[*batch] = std::max<int64_t>(port.range->min[0], 1);
  }
  return sizes;
}

// Load on the machine only ever adds time, so each plan's best lap is the one to believe.
bool trails(const Laps& laps) {
  return std::ranges::min(laps.int8) > std::ranges::min(laps.floats) * (1 + kNoiseShare) + kNoiseMs;
}

}  // namespace

Stopwatch::Stopwatch(const std::shared_ptr<const Executable>& executable, const Batch& sample)
    : runner_(executable) {
  runner_.stage(timing_inputs(*executable->plan, timed_sizes(*executable), sample));
  runner_.tolerate_made_up_inputs();
  rough_ms_ = runner_.time(1)[0];
}

double Stopwatch::lap() {
  const double runs = std::clamp<double>(kLapMs / std::max(rough_ms_, 1e-3), 1, kMostRuns);
  return rough_ms_ = std::ranges::min(runner_.time(static_cast<int>(runs)));
}

std::vector<double> Stopwatch::layer_laps() {
  std::vector<double> least = runner_.profile();
  for (int i = 1; i < kProfiles; ++i)
    std::ranges::transform(least, runner_.profile(), least.begin(),
                           [](double a, double b) { return std::min(a, b); });
  return least;
}

bool int8_is_slower(const Laps& laps) {
  if (laps.int8.size() < kLaps || !trails(laps)) return false;
  // One lucky lap of the float plan proves nothing: most of them must beat INT8's best.
  const double best = std::ranges::min(laps.int8);
  return 2 * std::ranges::count_if(laps.floats, [&](double ms) { return ms < best; }) >
         std::ssize(laps.floats);
}

Laps race(Stopwatch& int8, Stopwatch& floats) {
  const auto deadline = std::chrono::steady_clock::now() + kRaceTime;
  Laps laps;
  do {
    laps.int8.push_back(int8.lap());
    laps.floats.push_back(floats.lap());
  } while (trails(laps) && (laps.int8.size() < kLaps || std::chrono::steady_clock::now() < deadline));
  return laps;
}

PlanOptions without_codes(PlanOptions options) {
  for (auto& [name, format] : options.io_formats)
    if (format.dtype && is_8bit(*format.dtype)) format.dtype.reset();
  return options;
}

}  // namespace octavo
