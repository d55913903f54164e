#include "engine/compare/probes.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "quantize/model_units.h"
#include "quantize/tensor_histogram.h"

namespace octavo {
namespace {

// A mask is filled with the lowest float on purpose, and works as well if that becomes an infinity.
double peak_of(std::span<const float> values) {
  constexpr float kMaskFill = -1e30F;
  float peak = 0;
  for (const float x : values) peak = std::max(peak, x < kMaskFill ? 0 : std::abs(x));
  return peak;
}

const Node* quantizer_before(const Graph& graph, ValueId dequantized) {
  return graph.producer(graph.producer(dequantized, "DequantizeLinear")->input(0), "QuantizeLinear");
}

}  // namespace

void RoundingDamage::add(std::span<const float> exact, const Rounding& grid) {
  const auto low = static_cast<float>(grid.lowest() - grid.zero_point), high = low + 255;
  float least = 0, most = 0;
  for (const float x : exact) {
    if (x == 0 || !std::isfinite(x)) continue;
    const float steps = x / grid.scale;
    const double error = steps - std::rint(std::clamp(steps, low, high));
    const bool beyond = std::abs(error) > 0.5;
    (beyond ? clipping_noise : rounding_noise) += error * error;
    clipped += beyond ? 1 : 0;
    signal += double{steps} * steps;
    ++nonzeros;
    least = std::min(least, steps);
    most = std::max(most, steps);
  }
  values += static_cast<double>(exact.size());
  range_used = std::max<double>({range_used, low < 0 ? least / low : 0, high > 0 ? most / high : 0});
}

std::shared_ptr<const Executable> make_probed(const Engine::State& engine, const Feed& feed, Graph graph,
                                              const std::vector<ValueId>& probed) {
  for (const ValueId id : probed)
    if (!graph.is_output(id)) graph.add_output(id);
  // A further output may split a layer, and the rest of it could then not meet a constraint to int8.
  for (const NodeId id : graph.order())
    if (graph.node(id).notes.precision == Precision::kInt8) graph.notes(id).precision.reset();
  return make_untuned(feed.fitted(std::move(graph)), engine.backend,
                      {.float_type = engine.file.manifest.options.float_type});
}

Probes::Probes(const Engine::State& engine, const Feed& feed, const Sensitivity& sensitivity,
               const std::vector<ComparedLayer>& layers, const std::set<ValueId>& watched)
    : sensitivity_(sensitivity), rescalings_(engine.file.manifest.rescalings) {
  Graph graph = sensitivity.graph();
  std::set<ValueId> all = watched;
  for (const ComparedLayer& layer : layers) all.insert(layer.results.begin(), layer.results.end());
  for (const ValueId id : all) peaks_[id] = 0;
  std::erase_if(all, [&](ValueId id) { return graph.is_input(id); });
  for (const QuantizedLayer& layer : sensitivity.layers()) {
    for (const ValueId id : layer.roundings) {
      if (!dequantized_from(graph, id)) continue;
      damage_[id] = {};
      all.insert(id);
    }
  }
  std::set<const Node*> counted{nullptr};
  for (const auto& [id, damage] : damage_)
    if (counted.insert(quantizer_before(graph, id)).second)
      histograms_.emplace(id, Histogram(1, /*mantissa_bits=*/6, /*octaves=*/24));
  const std::vector<LayerParts> nothing(sensitivity.layers().size(), LayerParts::kNothing);
  const std::vector<ValueId> probes(all.begin(), all.end());
  exact_.emplace(make_untuned(feed.fitted(sensitivity.variant(nothing, probes)), engine.backend));

  std::vector<ValueId> results;
  for (const ComparedLayer& layer : layers)
    results.insert(results.end(), layer.results.begin(), layer.results.end());
  for (const ValueId id : results) built_up_[id] = {};
  rounded_.emplace(make_probed(engine, feed, std::move(graph), results));
}

void Probes::add(const PairedRun& run) {
  const Graph& graph = sensitivity_.graph();
  const Batch exact = exact_->run(run.inputs), rounded = rounded_->run(run.inputs);
  const auto floats = [&](const Batch& batch, ValueId id) {
    return cast((graph.is_input(id) ? run.inputs : batch).at(graph.value(id).name), DType::kFloat32);
  };
  for (auto& [id, sum] : built_up_)
    sum.add(in_model_units(graph, id, rescalings_, floats(exact, id)),
            in_model_units(graph, id, rescalings_, floats(rounded, id)));
  for (auto& [id, damage] : damage_)
    damage.add(floats(exact, id).values<float>(), *dequantized_from(graph, id));
  for (auto& [id, histogram] : histograms_) histogram.add(floats(exact, id).values<float>());
  for (auto& [id, peak] : peaks_) peak = std::max(peak, peak_of(floats(exact, id).values<float>()));
  for (const auto& [name, output] : run.fp32)
    if (is_float(output.dtype())) unrounded_[name].add(output, exact.at(name));
}

void Probes::report(ComparedLayer& layer) const {
  Sqnr built_up;
  for (const ValueId id : layer.results) {
    built_up.signal += built_up_.at(id).signal;
    built_up.noise += built_up_.at(id).noise;
  }
  layer.report.sqnr_db = built_up.db();
  double values = 0, clipped = 0;
  for (const size_t part : layer.parts) {
    for (const ValueId id : sensitivity_.layers()[part].roundings) {
      if (!damage_.contains(id)) continue;
      values += damage_.at(id).values;
      clipped += damage_.at(id).clipped;
    }
  }
  layer.report.clipped_share = values > 0 ? clipped / values : 0;
}

std::vector<TensorHistogram> Probes::histograms() const {
  const Graph& graph = sensitivity_.graph();
  std::vector<TensorHistogram> all;
  for (const auto& [id, counts] : histograms_) {
    std::optional<TensorHistogram> histogram =
        tensor_histogram(graph, *quantizer_before(graph, id), counts.bins());
    if (!histogram || !std::isfinite(counts.range().amax())) continue;
    histogram->clipped_share = static_cast<float>(damage_.at(id).clipped / damage_.at(id).values);
    all.push_back(std::move(*histogram));
  }
  return all;
}

void Probes::finish() {
  exact_.reset();
  rounded_.reset();
}

}  // namespace octavo
