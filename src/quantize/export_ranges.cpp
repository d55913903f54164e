// The scales of a Q/DQ graph, as ranges that fit the same model without its Q/DQ nodes.
#include <algorithm>
#include <bit>
#include <iterator>

#include "base/arrays.h"
#include "base/files.h"
#include "base/text.h"
#include "graph/operator.h"
#include "quantize/channel_paths.h"
#include "quantize/given.h"
#include "quantize/quantize.h"
#include "quantize/remove.h"
#include "quantize/weights.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

using Reads = std::set<std::pair<std::string, std::string>>;  // A tensor's name and a node's.

// A tensor that a rewrite made is called after its node and a number, which another build will not repeat.
// The user's name for its values is an alias, or else that of a view of it which something still reads.
const std::string& users_name(const Graph& graph, ValueId id) {
  const Value& value = graph.value(id);
  if (value.producer == kNone) return value.name;
  const std::string& node = graph.node(value.producer).name;
  const bool made =
      value.name.starts_with(node + "_") && value.name.ends_with("_out") && value.name != node + "_out";
  if (!made) return value.name;
  if (!value.aliases.empty()) return value.aliases.back();
  if (value.name.find_first_not_of("_0123456789", node.size()) + 3 != value.name.size()) return value.name;
  for (const NodeId reader : value.readers)
    if (only_rearranges(graph.node(reader))) return users_name(graph, graph.node(reader).output());
  return value.name;
}

// What `auto` has smoothed stands for the model's tensor, which its range covers.
std::string tensor_name(const Graph& graph, ValueId id) {
  const std::string& name = users_name(graph, id);
  return name.ends_with(kSmoothedMark) ? name.substr(0, name.size() - kSmoothedMark.size()) : name;
}

// A node that a rewrite made goes by the name of the user's node whose work it does.
const std::string& users_name(const Node& node) {
  const std::vector<std::string>& origins = node.notes.origins;
  return origins.empty() || std::ranges::count(origins, node.name) > 0 ? node.name : origins.front();
}

// Where pairs follow one another, only the tensor before the first outlives them, or an output.
ValueId before_pairs(const Graph& graph, ValueId id) {
  while (dequantized_from(graph, id) && !graph.is_output(id)) {
    const Node* quantize = graph.producer(graph.node(graph.value(id).producer).input(0), "QuantizeLinear");
    if (quantize == nullptr) break;
    id = quantize->input(0);
  }
  return id;
}

// The node, or if it is a view, those that compute with its result.
std::vector<std::string> past_views(const Graph& graph, const Node& node) {
  std::vector<std::string> names;
  if (only_rearranges(node) && !graph.is_output(node.output())) {
    for (const NodeId reader : graph.value(node.output()).readers)
      if (!graph.node(reader).is("QuantizeLinear"))
        std::ranges::copy(past_views(graph, graph.node(reader)), std::back_inserter(names));
  }
  if (names.empty()) names.push_back(users_name(node));
  return names;
}

// Every tensor that is rounded, with its readers. `direct` gets the reads as this graph has them.
RangesFile activation_ranges(const Graph& graph, Reads& direct, const Observer& observer) {
  RangesFile file;
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    const std::optional<Rounding> grid = node.is("QuantizeLinear") ? rounding_of(graph, &node) : std::nullopt;
    if (!grid) continue;
    const ValueId source = before_pairs(graph, node.input(0));
    std::string name = tensor_name(graph, source);
    std::vector<const Node*> readers;  // Null for the caller.
    for (const NodeId reader : graph.value(node.output()).readers) {
      const Node& next = graph.node(reader);
      if (!next.is("DequantizeLinear")) {
        readers.push_back(&next);
        continue;
      }
      for (const NodeId user : graph.value(next.output()).readers)
        if (!graph.node(user).is("QuantizeLinear")) readers.push_back(&graph.node(user));
      if (!graph.is_output(next.output())) continue;
      name = graph.value(next.output()).name;  // The one name that is sure to outlive the pair.
      readers.push_back(nullptr);
    }
    const Range range = range_of(*grid);
    const auto [entry, added] = file.entries.emplace(name, RangeEntry{range});
    if (!added && (entry->second.range.low != range.low || entry->second.range.high != range.high)) {
      warn(observer, fmt::format("{} is rounded at several scales, and gets the widest range", quote(name)));
      entry->second.range = entry->second.range.joined(range);
    }
    // Where the pair has moved above a view, the user's model has that view before the named tensor, and
    // perhaps for other readers too.
    const bool moved = users_name(graph, source) != graph.value(source).name;
    std::vector<std::string>& listed = file.readers[name];
    for (const Node* reader : readers) {
      const std::string own = reader != nullptr ? users_name(*reader) : "";
      direct.emplace(name, own);
      std::ranges::copy(moved && reader != nullptr ? past_views(graph, *reader) : std::vector{own},
                        std::back_inserter(listed));
    }
  }
  return file;
}

// Whether the ranges alone would lead to the graph's roundings. Those before an operator that only moves data
// change no result, and may be added freely.
bool ranges_suffice(Graph graph, const RangesFile& file, Reads actual) {
  strip_pairs(graph);
  for (const NodeId id : graph.order()) graph.notes(id).precision = graph.notes(id).output_precision = {};
  const GivenRanges given = match_ranges(graph, graph, {file.entries}, false, {});
  const Obstacles obstacles{
      [&](ValueId id) { return std::string(given.tensors.contains(id) ? "" : "missing"); },
      [](NodeId) { return std::string(); }};
  for (const Read& read : place_roundings(graph, rounding_groups(graph), obstacles).reads) {
    const bool found =
        actual.erase({tensor_name(graph, read.value), users_name(graph.node(read.reader))}) > 0;
    if (!found && !read.copies) return false;
  }
  return actual.empty();
}

// Whether the tensor comes from a DQ, perhaps through operators that keep its grid.
bool is_rounded(const Graph& graph, ValueId id) {
  while (graph.value(id).producer != kNone && keeps_grid(graph, graph.node(graph.value(id).producer)))
    id = graph.node(graph.value(id).producer).input(0);
  return graph.producer(id, "DequantizeLinear") != nullptr;
}

void add_weight_ranges(const Graph& graph, RangesFile& file, const Observer& observer) {
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    const Node* dequantize = graph.producer(node.input(1), "DequantizeLinear");
    if (node.op->role != QuantRole::kProduct || dequantize == nullptr || !is_weight(graph, node.input(1)))
      continue;
    if (!is_rounded(graph, node.input(0)))
      warn(observer,
           node.label() + " has rounded weights but a float input; built from ranges, it rounds neither");
    const Value& codes = graph.value(dequantize->input(0));
    if (codes.name.find(kEqualizedMark) != std::string::npos || codes.dtype != DType::kInt8) continue;
    const std::vector<float> scales = to_floats(graph.constant(dequantize->input(1)));
    const int64_t axis = (dequantize->attributes.integer("axis", 1) + codes.rank()) % codes.rank();
    if (scales.size() > 1 && axis != output_channel_axis(node, codes.rank())) continue;
    const Tensor zeros = graph.constant(dequantize->input(2));
    if (zeros && std::ranges::count(to_integers(zeros), 0) != zeros.size()) continue;

    // Calibration rounds weights after folding. Training rounds them before, and its DQ is the user's node.
    RangeEntry entry{.layer = node.name, .folded = dequantize->notes.origins.empty()};
    for (const float scale : scales) entry.channel_amax.push_back(127.0 * std::abs(scale));
    std::string name = codes.aliases.empty() ? codes.name : codes.aliases.front();
    while (file.entries.contains(name)) name += "+";  // Shared weights
    file.entries[name] = std::move(entry);
  }
}

// TensorRT has only signed, symmetric ranges, and stores amax / 127.
std::string to_cache(const RangesFile& file) {
  std::string text = "TRT-8601-EntropyCalibration2\n";
  for (const auto& [name, entry] : file.entries) {
    if (name.find_first_of("\r\n") != std::string::npos)
      refuse(fmt::format("a calibration cache cannot hold the name {}", quote(name)),
             "write the ranges as JSON");
    text += fmt::format("{}: {:08x}\n", name,
                        std::bit_cast<uint32_t>(static_cast<float>(entry.range.amax() / 127)));
  }
  return text;
}

}  // namespace

void write_ranges(const Graph& graph, const std::filesystem::path& path, const Observer& observer,
                  const Rescalings& rescalings) {
  Reads reads;
  RangesFile file = activation_ranges(graph, reads, observer);
  if (file.entries.empty())
    refuse("there are no ranges to write: no tensor is rounded at a fixed scale",
           "build with --calib or --ranges");
  // In the user's model, a channel that `auto` has turned over reaches as far to the other side.
  for (const auto& [name, rescaling] : rescalings) {
    const auto entry = file.entries.find(rescaling.model_tensor);
    if (entry != file.entries.end() && std::ranges::min(rescaling.factors) < 0)
      entry->second.range = symmetric_range(name, entry->second.range.amax());
  }
  if (path.extension() == ".cache") return write_file(path, to_cache(file), "ranges file");
  if (ranges_suffice(graph, file, std::move(reads))) file.readers.clear();
  add_weight_ranges(graph, file, observer);
  write_file(path, to_json(file), "ranges file");
}

}  // namespace octavo
