#include "report/json.h"

#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "report/comparison_text.h"
#include "report/findings.h"

namespace octavo {
namespace {

using Json = nlohmann::ordered_json;

// Names are any bytes: broken UTF-8 is replaced, and all but ASCII is escaped, so none can drive a terminal.
std::string dumped(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

Json tensor_json(const TensorInfo& tensor) {
  Json shape = Json::array();
  for (const Dimension& dimension : tensor.shape)
    shape.push_back(dimension.is_free() ? Json(dimension.expression) : Json(dimension.size));
  Json json = {{"name", tensor.name}, {"dtype", name_of(tensor.dtype)}, {"layout", tensor.layout}};
  json["shape"] = shape;
  if (std::ranges::any_of(tensor.shape, &Dimension::from_data)) json["from_data"] = true;
  if (tensor.quantization) {
    json["scale"] = tensor.quantization->scale;
    json["zero_point"] = tensor.quantization->zero_point;
  }
  if (tensor.range) {
    json["opt"] = tensor.range->opt;
    if (!tensor.range->max.empty()) {
      json["min"] = tensor.range->min;
      json["max"] = tensor.range->max;
    }
  }
  return json;
}

Json tensors_json(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) list.push_back(tensor_json(tensor));
  return list;
}

Json layer_json(const LayerInfo& layer) {
  Json json = {{"name", layer.name},
               {"kind", layer.kind},
               {"precision", name_of(layer.precision)},
               {"nodes", layer.nodes},
               {"tactic", layer.tactic},
               {"why", layer.why},
               {"macs", layer.multiply_adds},
               {"bytes", layer.bytes},
               {"lane", layer.lane},
               {"inputs", tensors_json(layer.inputs)},
               {"outputs", tensors_json(layer.outputs)}};
  if (layer.window) json["window"] = {{"size", layer.window->size}, {"stride", layer.window->stride}};
  if (const auto& sparsity = layer.sparsity)
    json["sparsity"] = {
        {"eligible", sparsity->eligible}, {"chosen", sparsity->chosen}, {"why", sparsity->why}};
  for (const LayerInfo& link : layer.links) json["links"].push_back(layer_json(link));
  for (const std::vector<LayerInfo>& body : layer.bodies) {
    Json& layers = json["bodies"].emplace_back(Json::array());
    for (const LayerInfo& inner : body) layers.push_back(layer_json(inner));
  }
  return json;
}

Json accuracy_json(const Accuracy& accuracy) {
  Json outputs = Json::object();
  for (const auto& [name, db] : accuracy.sqnr_db) outputs[name] = {{"sqnr_db", db}};
  return {{"samples", accuracy.samples}, {"outputs", outputs}};
}

Json search_json(const PrecisionSearch& search) {
  const auto time = [](const std::optional<double>& ms) { return ms ? Json(*ms) : Json(); };
  Json moved = Json::array();
  for (const MovedLayer& layer : search.moved)
    moved.push_back({{"name", layer.name},
                     {"nodes", layer.nodes},
                     {"alone_db", layer.alone_db},
                     {"added_ms", time(layer.added_ms)}});
  return {{"metric", search.own_metric ? "own" : "sqnr_db"},
          {"target", search.target},
          {"samples", search.samples},
          {"score_before", search.score_before},
          {"score_after", search.score_after},
          {"int8_mac_share_before", search.int8_mac_share_before},
          {"ms_before", time(search.ms_before)},
          {"ms_after", time(search.ms_after)},
          {"moved", moved}};
}

Json compared_layer_json(const LayerComparison& layer) {
  constexpr std::array kCauses{"rounding", "clipping", "wide_range"};
  Json json = {{"name", layer.name},
               {"nodes", layer.nodes},
               {"sqnr_db", layer.sqnr_db},
               {"alone_db", layer.alone_db},
               {"kind", layer.kind},
               {"precision", name_of(layer.precision)},
               {"clipped_share", layer.clipped_share}};
  if (const std::optional<Blame>& blame = layer.blame) {
    json["weights_db"] = blame->weights_db;
    json["activations_db"] = blame->activations_db;
    json["fault"] = blame->part == Blame::Part::kWeights ? "weights" : "activations";
    json["cause"] = kCauses.at(static_cast<size_t>(blame->cause));
    json["range_used"] = blame->range_used;
    if (!blame->tensor.empty()) json["tensor"] = blame->tensor;
  }
  return json;
}

Json advice_json(const Advice& advice) {
  const auto rules_json = [](const std::vector<PrecisionRule>& rules) {
    Json json = Json::object();
    for (const auto& [pattern, precision] : rules) json[pattern] = name_of(precision);
    return json;
  };
  Json json = {{"text", advice.text},
               {"flags", advice_flags(advice)},
               {"layer_precision", rules_json(advice.layer_precision)},
               {"output_precision", rules_json(advice.output_precision)}};
  if (advice.expected_db) json["expected_db"] = *advice.expected_db;
  return json;
}

Json histogram_json(const TensorHistogram& histogram) {
  return {{"tensor", histogram.tensor},
          {"codes", histogram.codes},
          {"scale", histogram.scale},
          {"zero_point", histogram.zero_point},
          {"low", histogram.low},
          {"high", histogram.high},
          {"min", histogram.min},
          {"max", histogram.max},
          {"clipped_share", histogram.clipped_share},
          {"from", histogram.from},
          {"to", histogram.to},
          {"shares", histogram.shares}};
}

}  // namespace

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::string plan_json(const Description& engine) {
  Json layers = Json::array();
  for (const LayerInfo& layer : engine.layers) layers.push_back(layer_json(layer));
  Json json = {{"device", engine.device},
               {"built_for", engine.built_for},
               {"precision", name_of(engine.precision)},
               {"int8_mac_share", engine.int8_mac_share},
               {"file_bytes", engine.file_bytes},
               {"inputs", tensors_json(engine.inputs)},
               {"outputs", tensors_json(engine.outputs)},
               {"layers", layers},
               {"folded", engine.folded}};
  if (!engine.timing_only.empty()) json["timing_only"] = engine.timing_only;
  if (engine.accuracy) json["accuracy"] = accuracy_json(*engine.accuracy);
  if (engine.search) json["search"] = search_json(*engine.search);
  return dumped(json);
}

std::string timings_json(const Timings& timings) {
  Json json = {{"device", timings.device},
               {"median_ms", timings.median_ms},
               {"min_ms", timings.min_ms},
               {"p99_ms", timings.p99_ms},
               {"samples_per_s", timings.samples_per_s},
               {"load_ms", timings.load_ms},
               {"runs", timings.runs},
               {"shapes", timings.shapes},
               {"contexts", timings.contexts},
               {"context_bytes", timings.context_bytes}};
  if (const std::optional<Latency>& parts = timings.parts)
    json["copies"] = {
        {"upload_ms", parts->upload}, {"compute_ms", parts->compute}, {"download_ms", parts->download}};
  if (timings.layers) {
    const Roofline& roofline = timings.roofline;
    json["roofline"] = {{"int8_tops", roofline.int8_tops},
                        {"fp16_tops", roofline.fp16_tops},
                        {"fp32_tops", roofline.fp32_tops},
                        {"gb_per_s", roofline.gb_per_s},
                        {"measured", roofline.measured}};
    json["layers"] = Json::array();
    for (const LayerTime& layer : *timings.layers)
      json["layers"].push_back({{"name", layer.name},
                                {"kind", layer.kind},
                                {"ms", layer.ms},
                                {"tops", layer.tops},
                                {"gb_per_s", layer.gb_per_s},
                                {"roofline_ms", layer.roofline_ms},
                                {"limit", layer.compute_bound ? "compute" : "memory"}});
  }
  return dumped(json);
}

std::string comparison_json(const Comparison& comparison) {
  Json json = {{"device", comparison.device},
               {"samples", comparison.samples},
               {"alone_samples", comparison.alone_samples},
               {"probed_samples", comparison.probed_samples}};
  for (const OutputComparison& output : comparison.outputs) {
    Json& figures = json["outputs"][output.name] = {{"sqnr_db", output.sqnr_db}};
    if (output.resized_runs > 0) figures["resized_runs"] = output.resized_runs;
    if (output.against_reference_db) figures["against_reference_db"] = *output.against_reference_db;
    if (output.reference_db) figures["reference_db"] = *output.reference_db;
  }
  if (const std::optional<TopOne>& top1 = comparison.top1) {
    json["top1"] = {{"output", top1->output},
                    {"fp32", top1->fp32},
                    {"engine", top1->engine},
                    {"agreement", top1->agreement}};
    if (top1->reference) json["top1"]["reference"] = *top1->reference;
  }
  json["layers"] = Json::array();
  for (const LayerComparison& layer : comparison.layers) json["layers"].push_back(compared_layer_json(layer));
  json["overflows"] = Json::array();
  for (const Overflow& overflow : comparison.overflows)
    json["overflows"].push_back(
        {{"layer", overflow.layer}, {"tensor", overflow.tensor}, {"peak", overflow.peak}});
  json["advice"] = advice_json(comparison.advice);
  return dumped(json);
}

std::string report_json(const Report& report) {
  Json edges = Json::array(), histograms = Json::array(), findings = Json::array();
  for (const Edge& edge : report.edges) edges.push_back({edge.from, edge.output, edge.to, edge.input});
  for (const TensorHistogram& histogram : report.histograms) histograms.push_back(histogram_json(histogram));
  for (const Finding& finding : findings_of(report))
    findings.push_back({{"topic", finding.topic},
                        {"problem", finding.problem},
                        {"headline", finding.headline},
                        {"explanation", finding.explanation},
                        {"flags", finding.flags},
                        {"layers", finding.layers}});
  const Json extras = {{"edges", edges},
                       {"why_untimed", report.why_untimed},
                       {"compared", report.compared},
                       {"histograms", histograms},
                       {"findings", findings}};
  return fmt::format(R"({{"plan": {}, "timings": {}, "comparison": {}, "extras": {}}})",
                     plan_json(report.engine), report.timings ? timings_json(*report.timings) : "null",
                     report.comparison ? comparison_json(*report.comparison) : "null", dumped(extras));
}

}  // namespace octavo
