#include "report/timings.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <thread>

namespace octavo {
namespace {

using Clock = std::chrono::steady_clock;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// Runs come in long bursts, since a GPU that idles between them does not reach its sustained clocks. Within
// one they are back to back, which places each in time.
std::vector<TimedRun> run_for(Context& context, const Pace& pace, Clock::time_point start) {
  constexpr double kBurstMs = 250, kLongestBurst = 1000;
  std::vector<TimedRun> all;
  int burst = 1;
  while (all.size() < pace.least_runs || ms_since(start) < 1000 * pace.seconds) {
    if (!all.empty()) std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(pace.idle_ms));
    double device = ms_since(start), host = device;
    for (const Latency& run :
         pace.copies ? context.time_with_copies(burst) : context.time_without_copies(burst)) {
      device += all.emplace_back(TimedRun{run, device, host}).total();
      host += run.enqueue;
    }
    const double spent = ms_since(start), each = spent / static_cast<double>(all.size());
    for (TimedRun& run : std::span(all).last(burst)) run.seen = spent;
    const double owed = static_cast<double>(pace.least_runs) - static_cast<double>(all.size());
    const double left = std::max(1000 * pace.seconds - spent, owed * each);
    if (pace.idle_ms == 0)
      burst = static_cast<int>(std::clamp(std::min(left, kBurstMs) / each, 1.0, kLongestBurst));
  }
  return all;
}

std::vector<LayerTime> profile_layers(Context& context, const Description& engine, const Roofline& roofline) {
  constexpr int kRounds = 7;
  std::vector<std::vector<double>> times(engine.layers.size());
  for (int round = 0; round < kRounds; ++round) {
    const std::vector<double> once = context.profile();
    for (size_t i = 0; i < times.size(); ++i) times[i].push_back(once[i]);
  }
  std::vector<LayerTime> layers;
  for (size_t i = 0; i < times.size(); ++i)
    layers.push_back(rate_layer(engine.layers[i], median_of(times[i]), roofline));
  return layers;
}

int64_t batch_of(const Engine& engine, const Shapes& shapes) {
  for (const TensorInfo& input : engine.inputs())
    if (!input.shape.empty()) return shapes.at(input.name)[0];
  return 1;
}

double least_arithmetic_ms(const LayerInfo& layer, const Roofline& roofline) {
  double ms = 0;
  for (const LayerInfo& link : layer.links) ms += least_arithmetic_ms(link, roofline);
  for (const std::vector<LayerInfo>& body : layer.bodies)
    for (const LayerInfo& inner : body) ms += least_arithmetic_ms(inner, roofline);
  if (!layer.links.empty() || !layer.bodies.empty()) return ms;
  const double dense = layer.precision == Precision::kInt8   ? roofline.int8_tops
                       : layer.precision == Precision::kFp16 ? roofline.fp16_tops
                                                             : roofline.fp32_tops;
  const double tops = layer.sparsity && layer.sparsity->chosen ? 2 * dense : dense;
  return 2 * static_cast<double>(layer.multiply_adds) / tops / 1e9;
}

}  // namespace

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::vector<TimedRun> time_runs(std::span<Context> contexts, const Pace& pace) {
  const Clock::time_point start = Clock::now();
  std::vector<std::future<std::vector<TimedRun>>> others;
  for (Context& context : contexts.subspan(1))
    others.push_back(std::async(std::launch::async, run_for, std::ref(context), pace, start));
  std::vector<TimedRun> all = run_for(contexts[0], pace, start);
  for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(all));
  if (!others.empty()) std::ranges::sort(all, {}, &TimedRun::start);
  return all;
}

double seconds_spanned(std::span<const TimedRun> runs) {
  return std::ranges::max(runs, {}, &TimedRun::seen).seen / 1000;
}

Timings summarize_runs(std::vector<double> milliseconds, int64_t batch) {
  std::ranges::sort(milliseconds);
  const double median = median_of(milliseconds);
  return {.runs = milliseconds.size(),
          .median_ms = median,
          .min_ms = milliseconds.front(),
          .p99_ms = milliseconds[(milliseconds.size() * 99 + 99) / 100 - 1],
          .samples_per_s = median > 0 ? static_cast<double>(batch) * 1000 / median : 0};
}

LayerTime rate_layer(const LayerInfo& layer, double ms, const Roofline& roofline) {
  const auto bytes = static_cast<double>(layer.bytes);
  const double arithmetic_ms = least_arithmetic_ms(layer, roofline),
               memory_ms = bytes / roofline.gb_per_s / 1e6;
  return {.name = layer.name,
          .kind = layer.kind,
          .ms = ms,
          .tops = ms > 0 ? 2 * static_cast<double>(layer.multiply_adds) / ms / 1e9 : 0,
          .gb_per_s = ms > 0 ? bytes / ms / 1e6 : 0,
          .roofline_ms = std::max(arithmetic_ms, memory_ms),
          .compute_bound = arithmetic_ms > memory_ms};
}

Timings measure(const Engine& engine, std::span<Context> contexts, const Shapes& shapes,
                const TimingOptions& options) {
  constexpr double kWarmUpShare = 0.25;
  constexpr size_t kLeastRuns = 3;
  time_runs(contexts, {options.seconds * kWarmUpShare, 1, options.copies});
  const std::vector<TimedRun> runs = time_runs(contexts, {options.seconds, kLeastRuns, options.copies});
  const double seconds = seconds_spanned(runs);

  const int64_t batch = batch_of(engine, shapes);
  Timings timings = summarize_runs(each_run(runs, &TimedRun::total), batch);
  // Contexts wait for each other unevenly, so only the clock tells what they did together.
  if (contexts.size() > 1) timings.samples_per_s = static_cast<double>(batch * std::ssize(runs)) / seconds;
  timings.contexts = contexts.size();
  timings.context_bytes = contexts[0].memory_bytes();
  if (options.copies)
    timings.parts =
        Latency{median_of(each_run(runs, &Latency::upload)), median_of(each_run(runs, &Latency::compute)),
                median_of(each_run(runs, &Latency::download))};
  const Description description = engine.describe_at(shapes);
  timings.device = description.device;
  timings.shapes = shapes;
  if (options.profile) {
    timings.roofline = engine.roofline();
    timings.layers = profile_layers(contexts[0], description, timings.roofline);
  }
  return timings;
}

}  // namespace octavo
