#include "report/timings.h"

#include <algorithm>
#include <chrono>

#include "base/text.h"
#include "report/table.h"

namespace octavo {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Runs come in long bursts, since a GPU that idles between them does not reach its sustained clocks.
std::vector<double> run_for(Context& context, double seconds, size_t least_runs) {
  constexpr double kBurstSeconds = 0.25, kLongestBurst = 1000;
  std::vector<double> all;
  const Clock::time_point start = Clock::now();
  double burst = 1;
  while (all.size() < least_runs || seconds_since(start) < seconds) {
    const std::vector<double> times = context.time(static_cast<int>(burst));
    all.insert(all.end(), times.begin(), times.end());
    const double spent = seconds_since(start), pace = spent / static_cast<double>(all.size());
    burst = std::clamp(std::min(seconds - spent, kBurstSeconds) / pace, 1.0, kLongestBurst);
  }
  return all;
}

std::vector<LayerTime> profile_layers(Context& context, const Description& engine) {
  constexpr int kRounds = 7;
  std::vector<std::vector<double>> times(engine.layers.size());
  for (int round = 0; round < kRounds; ++round) {
    const std::vector<double> once = context.profile();
    for (size_t i = 0; i < times.size(); ++i) times[i].push_back(once[i]);
  }
  std::vector<LayerTime> layers;
  for (size_t i = 0; i < times.size(); ++i)
    layers.push_back({engine.layers[i].name, engine.layers[i].kind, median_of(times[i])});
  return layers;
}

int64_t batch_of(const Description& engine, const Shapes& shapes) {
  for (const TensorInfo& input : engine.inputs)
    if (!input.shape.empty()) return shapes.at(input.name)[0];
  return 1;
}

std::string layers_text(const std::vector<LayerTime>& layers) {
  double total = 0;
  for (const LayerTime& layer : layers) total += layer.ms;
  std::vector<Row> rows{{"ms", "share", "kind", "layer"}};
  for (const LayerTime& layer : layers)
    rows.push_back({fmt::format("{:.4f}", layer.ms),
                    fmt::format("{:.1f}%", total > 0 ? 100 * layer.ms / total : 0), layer.kind, layer.name});
  rows.push_back({fmt::format("{:.4f}", total), "", "", "in all"});
  return format_table(rows, "rrll") + "\n";
}

}  // namespace

Timings summarize_runs(std::vector<double> milliseconds, int64_t batch) {
  std::ranges::sort(milliseconds);
  const double median = median_of(milliseconds);
  return {.runs = milliseconds.size(),
          .median_ms = median,
          .min_ms = milliseconds.front(),
          .p99_ms = milliseconds[(milliseconds.size() * 99 + 99) / 100 - 1],
          .samples_per_s = median > 0 ? static_cast<double>(batch) * 1000 / median : 0};
}

Timings measure(Context& context, const Description& engine, const Shapes& shapes, double seconds,
                bool profile) {
  constexpr double kWarmUpShare = 0.25;
  constexpr size_t kLeastRuns = 3;
  run_for(context, seconds * kWarmUpShare, 1);
  Timings timings = summarize_runs(run_for(context, seconds, kLeastRuns), batch_of(engine, shapes));
  timings.device = engine.device;
  timings.shapes = shapes;
  if (profile) timings.layers = profile_layers(context, engine);
  return timings;
}

std::string timings_text(const Timings& timings) {
  std::vector<std::string> inputs;
  for (const auto& [name, shape] : timings.shapes)
    inputs.push_back(printable(name) + " " + shape_text(shape));
  return (timings.layers ? layers_text(*timings.layers) : "") +
         fmt::format(
             "Device      {}\n"
             "Inputs      {}\n"
             "Latency     median {:.4f} ms, min {:.4f} ms, p99 {:.4f} ms, over {} runs\n"
             "Throughput  {:.1f} samples/s\n"
             "Load        {:.1f} ms\n",
             timings.device, join(inputs, ", "), timings.median_ms, timings.min_ms, timings.p99_ms,
             timings.runs, timings.samples_per_s, timings.load_ms);
}

}  // namespace octavo
