#include "engine/manifest.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/limits.h"
#include "base/text.h"
#include "graph/postfix.h"

namespace octavo {
namespace {

using Json = nlohmann::json;

[[noreturn]] void malformed(std::string_view fault) {
  refuse(fmt::format("the engine's manifest is malformed: {}", printable(fault)), "build the engine again");
}

// A model's names are any bytes, and JSON holds only Unicode.
std::string escaped(std::string_view name) {
  std::string text;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    text += byte >= 0x80 || c == '%' ? fmt::format("%{:02X}", byte) : std::string(1, c);
  }
  return text;
}

std::string unescaped(std::string_view text) {
  std::string name;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '%') {
      if (i + 3 > text.size()) malformed("a name ends in half an escape");
      std::from_chars(text.data() + i + 1, text.data() + i + 3, byte, 16);
      i += 2;
    }
    name += static_cast<char>(byte);
  }
  return name;
}

Json write_names(const std::vector<std::string>& names) {
  Json list = Json::array();
  for (const std::string& name : names) list.push_back(escaped(name));
  return list;
}

std::vector<std::string> read_names(const Json& list) {
  std::vector<std::string> names;
  for (const Json& name : list) names.push_back(unescaped(name.get<std::string>()));
  return names;
}

template <class Enum>
Enum read_enum(const Json& json, std::initializer_list<Enum> choices) {
  const auto name = json.get<std::string>();
  for (const Enum choice : choices)
    if (name_of(choice) == name) return choice;
  malformed(fmt::format("unknown type '{}'", name));
}

Precision read_precision(const Json& json) {
  return read_enum(json, {Precision::kFp32, Precision::kFp16, Precision::kInt8});
}

Json write_notes(const Notes& notes) {
  Json json = {{"origins", write_names(notes.origins)}};
  if (!notes.why.empty()) json["why"] = escaped(notes.why);
  if (notes.precision) json["precision"] = name_of(*notes.precision);
  if (notes.output_precision) json["output_precision"] = name_of(*notes.output_precision);
  if (notes.no_fuse) json["no_fuse"] = true;
  return json;
}

Notes read_notes(const Json& json) {
  Notes notes;
  notes.origins = read_names(json.at("origins"));
  notes.why = unescaped(json.value("why", ""));
  if (json.contains("precision")) notes.precision = read_precision(json["precision"]);
  if (json.contains("output_precision")) notes.output_precision = read_precision(json["output_precision"]);
  notes.no_fuse = json.value("no_fuse", false);
  return notes;
}

Json write_assumptions(const Assumptions::mapped_type& assumptions) {
  Json list = Json::array();
  for (const auto& [label, assumption] : assumptions)
    list.push_back({{"node", escaped(label)},
                    {"needs", escaped(assumption.what)},
                    {"zero", write_names(to_postfix(assumption.size))}});
  return list;
}

Assumptions::mapped_type read_assumptions(const Json& list) {
  Assumptions::mapped_type assumptions;
  for (const Json& entry : list) {
    const auto text = [&](const char* key) { return printable(unescaped(entry.at(key).get<std::string>())); };
    const std::optional<Dim> size = from_postfix(read_names(entry.at("zero")));
    if (!size) malformed("an assumption has no formula");
    assumptions.emplace_back(text("node"), Assumption{*size, text("needs")});
  }
  return assumptions;
}

Json write_range(const ShapeRange& range) {
  return {{"min", range.min}, {"opt", range.opt}, {"max", range.max}};
}

ShapeRange read_range(const Json& json) {
  return {json.at("min").get<Extents>(), json.at("opt").get<Extents>(), json.at("max").get<Extents>()};
}

Json write_format(const IoFormat& format) {
  Json json = {{"channels_last", format.channels_last}};
  if (format.dtype) json["dtype"] = name_of(*format.dtype);
  return json;
}

IoFormat read_format(const Json& json) {
  IoFormat format{.channels_last = json.at("channels_last").get<bool>()};
  if (json.contains("dtype"))
    format.dtype = read_enum(json["dtype"], {DType::kInt8, DType::kUInt8, DType::kFloat16});
  return format;
}

// Eight hex digits each: there may be a hundred thousand, and JSON's numbers would slow down loading.
std::string write_floats(const std::vector<float>& values) {
  std::string text;
  for (const float value : values) text += fmt::format("{:08x}", std::bit_cast<uint32_t>(value));
  return text;
}

std::vector<float> read_floats(const Json& json) {
  const auto& text = json.get_ref<const std::string&>();
  std::vector<float> values;
  for (size_t i = 0; i + 8 <= text.size(); i += 8) {
    uint32_t bits = 0;
    std::from_chars(&text[i], &text[i + 8], bits, 16);
    values.push_back(std::bit_cast<float>(bits));
  }
  return values;
}

// Many tensors have the same factors, so those are listed once.
Json write_rescalings(const Rescalings& rescalings) {
  Json vectors = Json::array(), tensors = Json::object();
  std::map<std::string, size_t> places;
  const auto place = [&](const std::vector<float>& values) {
    const auto [entry, added] = places.emplace(write_floats(values), places.size());
    if (added) vectors.push_back(entry->first);
    return entry->second;
  };
  for (const auto& [name, rescaling] : rescalings) {
    tensors[escaped(name)] = {{"of", escaped(rescaling.model_tensor)},
                              {"axes", rescaling.axes},
                              {"factors", place(rescaling.factors)},
                              {"shifts", place(rescaling.shifts)}};
  }
  return {{"vectors", vectors}, {"tensors", tensors}};
}

Rescalings read_rescalings(const Json& json) {
  std::vector<std::vector<float>> vectors;
  for (const Json& text : json.at("vectors")) vectors.push_back(read_floats(text));
  const auto vector = [&](const Json& place) {
    if (place.get<size_t>() >= vectors.size()) malformed("a tensor's factors are missing");
    return vectors[place.get<size_t>()];
  };
  Rescalings rescalings;
  for (const auto& item : json.at("tensors").items()) {
    const Json& entry = item.value();
    rescalings[unescaped(item.key())] = {unescaped(entry.at("of").get<std::string>()),
                                         entry.at("axes").get<std::vector<int>>(),
                                         vector(entry.at("factors")), vector(entry.at("shifts"))};
  }
  return rescalings;
}

// A bin takes one byte, since it is only drawn: its share is 2^(-byte / 8), or else it is empty.
constexpr float kStepsPerOctave = 8;
constexpr uint8_t kEmptyBin = 255;
constexpr std::array kHistogramFigures{
    &TensorHistogram::scale, &TensorHistogram::low,           &TensorHistogram::high, &TensorHistogram::min,
    &TensorHistogram::max,   &TensorHistogram::clipped_share, &TensorHistogram::from, &TensorHistogram::to};

Json write_histogram(const TensorHistogram& histogram) {
  std::vector<float> figures;
  for (const auto figure : kHistogramFigures) figures.push_back(histogram.*figure);
  std::string bins;
  for (const float share : histogram.shares) {
    const float steps = std::clamp(-kStepsPerOctave * std::log2(share), 0.0F, kEmptyBin - 1.0F);
    bins += fmt::format("{:02x}", share > 0 ? std::lround(steps) : kEmptyBin);
  }
  return {{"tensor", escaped(histogram.tensor)},
          {"codes", escaped(histogram.codes)},
          {"zero_point", histogram.zero_point},
          {"figures", write_floats(figures)},
          {"bins", bins}};
}

TensorHistogram read_histogram(const Json& json) {
  TensorHistogram histogram{.tensor = unescaped(json.at("tensor").get<std::string>()),
                            .codes = unescaped(json.at("codes").get<std::string>()),
                            .zero_point = json.at("zero_point").get<int>()};
  const std::vector<float> figures = read_floats(json.at("figures"));
  if (figures.size() < kHistogramFigures.size()) malformed("a histogram lacks its range");
  for (size_t i = 0; i < kHistogramFigures.size(); ++i) histogram.*kHistogramFigures[i] = figures[i];
  const auto& bins = json.at("bins").get_ref<const std::string&>();
  for (size_t i = 0; i + 2 <= bins.size(); i += 2) {
    uint8_t steps = kEmptyBin;
    std::from_chars(&bins[i], &bins[i + 2], steps, 16);
    histogram.shares.push_back(steps == kEmptyBin ? 0
                                                  : std::exp2(-static_cast<float>(steps) / kStepsPerOctave));
  }
  return histogram;
}

template <class Entry>
Json write_map(const std::map<std::string, Entry>& entries, Json (*write)(const Entry&)) {
  Json json = Json::object();
  for (const auto& [name, entry] : entries) json[escaped(name)] = write(entry);
  return json;
}

template <class Entry>
std::map<std::string, Entry> read_map(const Json& json, Entry (*read)(const Json&)) {
  std::map<std::string, Entry> entries;
  for (const auto& item : json.items()) entries[unescaped(item.key())] = read(item.value());
  return entries;
}

template <class Plain>
Json write_plain(const Plain& value) {
  return value;
}

template <class Plain>
Plain read_plain(const Json& json) {
  return json.get<Plain>();
}

// JSON writes a number that is not finite, as a user's metric may give, as null.
double read_score(const Json& json) { return json.is_null() ? NAN : json.get<double>(); }

std::optional<double> read_time(const Json& json, const char* key) {
  return json.contains(key) ? std::optional(json[key].get<double>()) : std::nullopt;
}

Json write_search(const PrecisionSearch& search) {
  Json json = {{"own_metric", search.own_metric},
               {"target", search.target},
               {"score_before", search.score_before},
               {"score_after", search.score_after},
               {"samples", search.samples},
               {"int8_mac_share_before", search.int8_mac_share_before},
               {"moved", Json::array()}};
  if (search.ms_before) json["ms_before"] = *search.ms_before;
  if (search.ms_after) json["ms_after"] = *search.ms_after;
  for (const MovedLayer& layer : search.moved) {
    Json entry = {
        {"name", escaped(layer.name)}, {"nodes", write_names(layer.nodes)}, {"alone_db", layer.alone_db}};
    if (layer.added_ms) entry["added_ms"] = *layer.added_ms;
    json["moved"].push_back(entry);
  }
  return json;
}

PrecisionSearch read_search(const Json& json) {
  PrecisionSearch search{.own_metric = json.at("own_metric").get<bool>(),
                         .target = json.at("target").get<double>(),
                         .score_before = read_score(json.at("score_before")),
                         .score_after = read_score(json.at("score_after")),
                         .samples = json.at("samples").get<int64_t>(),
                         .int8_mac_share_before = json.at("int8_mac_share_before").get<double>(),
                         .ms_before = read_time(json, "ms_before"),
                         .ms_after = read_time(json, "ms_after")};
  for (const Json& layer : json.at("moved"))
    search.moved.push_back({unescaped(layer.at("name").get<std::string>()), read_names(layer.at("nodes")),
                            layer.at("alone_db").get<double>(), read_time(layer, "added_ms")});
  return search;
}

}  // namespace

std::string encode_manifest(const Manifest& manifest) {
  Json json;
  json["octavo"] = OCTAVO_VERSION;
  json["built_for"] = manifest.built_for;
  json["precision"] = name_of(manifest.precision);
  json["float"] = name_of(manifest.options.float_type);
  json["shapes"] = write_map(manifest.options.shapes, write_range);
  json["io_formats"] = write_map(manifest.options.io_formats, write_format);
  if (manifest.options.sparsity) json["sparsity"] = true;
  if (manifest.options.skip_padding) json["skip_padding"] = true;
  if (manifest.options.workspace_limit) json["workspace"] = *manifest.options.workspace_limit;
  json["user_nodes"] = write_names(manifest.user_nodes);
  json["notes"] = write_map(manifest.notes, write_notes);
  json["aliases"] = write_map(manifest.aliases, write_names);
  if (!manifest.assumptions.empty()) json["assumptions"] = write_map(manifest.assumptions, write_assumptions);
  if (!manifest.rescalings.empty()) json["rescalings"] = write_rescalings(manifest.rescalings);
  for (const TensorHistogram& histogram : manifest.histograms)
    json["histograms"].push_back(write_histogram(histogram));
  if (const auto& accuracy = manifest.accuracy)
    json["accuracy"] = {{"samples", accuracy->samples},
                        {"sqnr_db", write_map(accuracy->sqnr_db, write_plain<double>)}};
  if (manifest.search) json["search"] = write_search(*manifest.search);
  if (!manifest.timing_only.empty()) json["timing_only"] = manifest.timing_only;
  json["weight_hashes"] = write_map(manifest.weight_hashes, write_plain<std::string>);
  return json.dump();
}

Manifest decode_manifest(std::string_view text) {
  limits::check_json_depth(text);
  try {
    const Json json = Json::parse(text);
    Manifest manifest;
    manifest.built_for = json.at("built_for").get<std::string>();
    manifest.precision = read_precision(json.at("precision"));
    manifest.options.float_type = read_precision(json.at("float"));
    manifest.options.shapes = read_map(json.at("shapes"), read_range);
    manifest.options.io_formats = read_map(json.at("io_formats"), read_format);
    manifest.options.sparsity = json.value("sparsity", false);
    manifest.options.skip_padding = json.value("skip_padding", false);
    if (json.contains("workspace")) manifest.options.workspace_limit = json["workspace"].get<size_t>();
    manifest.user_nodes = read_names(json.at("user_nodes"));
    manifest.notes = read_map(json.at("notes"), read_notes);
    manifest.aliases = read_map(json.at("aliases"), read_names);
    manifest.assumptions = read_map(json.value("assumptions", Json::object()), read_assumptions);
    if (json.contains("rescalings")) manifest.rescalings = read_rescalings(json["rescalings"]);
    for (const Json& histogram : json.value("histograms", Json::array()))
      manifest.histograms.push_back(read_histogram(histogram));
    if (json.contains("accuracy"))
      manifest.accuracy = {json["accuracy"].at("samples").get<int64_t>(),
                           read_map(json["accuracy"].at("sqnr_db"), read_plain<double>)};
    if (json.contains("search")) manifest.search = read_search(json["search"]);
    manifest.timing_only = json.value("timing_only", "");
    manifest.weight_hashes = read_map(json.value("weight_hashes", Json::object()), read_plain<std::string>);
    return manifest;
  } catch (const Json::exception& error) {
    malformed(error.what());
  }
}

}  // namespace octavo
