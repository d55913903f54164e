#include "quantize/given.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/arrays.h"
#include "base/edit_distance.h"
#include "base/text.h"
#include "graph/operator.h"
#include "quantize/weights.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

using Tensors = std::map<ValueId, GivenRange>;

std::string nearest_names(const Graph& graph, std::string_view name) {
  constexpr size_t kShown = 3, kLongest = 200;
  std::vector<std::pair<size_t, std::string>> ranked;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    const Value& value = graph.value(id);
    if (!is_float(value.dtype) || graph.find_value(value.name) != id) continue;
    ranked.emplace_back(edit_distance(name.substr(0, kLongest), value.name.substr(0, kLongest)), value.name);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(kShown, ranked.size()) && ranked[i].first <= ranked[0].first + 2; ++i)
    names.push_back(quote(ranked[i].second));
  return join(names, ", ");
}

void warn_unmatched(const Graph& graph, const std::vector<std::string>& names, const Observer& observer) {
  constexpr size_t kMostSuggestions = 50;  // Each compares a name with all of the model's.
  if (names.empty()) return;
  std::string message = fmt::format("{} in the ranges file {} no tensor of the model:",
                                    names.size() == 1 ? "1 name" : fmt::format("{} names", names.size()),
                                    names.size() == 1 ? "matches" : "match");
  for (size_t i = 0; i < names.size(); ++i) {
    message += "\n  " + quote(names[i]);
    if (i < kMostSuggestions) message += fmt::format(" (nearest: {})", nearest_names(graph, names[i]));
  }
  warn(observer, message);
}

void warn_overruled(const Graph& as_read, const RangesFile& file, const Observer& observer) {
  std::set<std::string> layers;
  for (const NodeId id : as_read.order()) {
    const Node& node = as_read.node(id);
    if (node.op->role == QuantRole::kProduct &&
        as_read.producer(node.input(1), "DequantizeLinear") != nullptr)
      layers.insert(node.name);
  }
  std::vector<std::string> names;
  for (const auto& [name, entry] : file.entries)
    if (layers.contains(entry.layer) || has_own_scale(as_read, as_read.find_value(name)))
      names.push_back(quote(name));
  if (names.empty()) return;
  warn(observer,
       "the model's own scales come first, so the ranges file is not used for " + join(names, ", "));
}

// What an operator only moves stays within its inputs' ranges. The reverse holds only if it drops nothing.
void carry(const Graph& graph, Tensors& tensors, bool symmetric) {
  const auto known = [&](ValueId id) { return tensors.contains(id) && tensors[id].fault.empty(); };
  const auto changes_float_type = [&](const Node& node) {
    return node.is("Cast") && is_float(graph.value(node.input(0)).dtype) &&
           is_float(graph.value(node.output()).dtype);
  };
  const std::vector<NodeId> order = graph.order();
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (changes_float_type(node) && known(node.input(0)))
      tensors.emplace(node.output(), tensors[node.input(0)]);
    if (!only_moves(graph, node) || !std::ranges::all_of(copied_inputs(node), known)) continue;
    if (node.is("Pad") && node.input(2) != kNone) continue;  // Its fill may lie outside.
    GivenRange result = tensors[node.input(0)];
    for (const ValueId input : copied_inputs(node)) {
      if (tensors[input].grid != result.grid)
        result = given_range(range_of(result.grid).joined(range_of(tensors[input].grid)), symmetric);
    }
    for (const ValueId output : node.outputs) tensors.emplace(output, result);
  }
  static const std::set<std::string_view> kReorders{"Flatten", "Identity",  "Reshape",
                                                    "Squeeze", "Transpose", "Unsqueeze"};
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const Node& node = graph.node(*id);
    if ((kReorders.contains(node.op->name) || changes_float_type(node)) && known(node.output()))
      tensors.emplace(node.input(0), tensors[node.output()]);
  }
}

class WeightMatcher {
 public:
  WeightMatcher(const Graph& graph, const Graph& as_read) : graph_(graph), as_read_(as_read) {
    for (const NodeId id : graph.order()) {
      const Node& node = graph.node(id);
      if (node.op->role != QuantRole::kProduct) continue;
      products_[node.name] = id;
      for (const std::string& origin : node.notes.origins) products_.emplace(origin, id);
    }
    for (const NodeId id : as_read.order())
      if (as_read.node(id).op->role == QuantRole::kProduct)
        stored_[as_read.node(id).name] = stored_weights(as_read.node(id));
  }

  // False if there is no such layer.
  bool match_layer(const std::string& name, const RangeEntry& entry) {
    const auto found = products_.find(entry.layer);
    if (found == products_.end()) return false;
    if (const auto stored = stored_.find(entry.layer); !entry.folded && stored != stored_.end()) {
      if (const Tensor values = as_read_.constant(stored->second))
        match_constant(name, entry, stored->second, values);
      return true;
    }
    const size_t channels = own_amax(found->second).size();
    if (channels > 0) weights[found->second] = per_channel(name, entry, channels, graph_.node(found->second));
    return true;
  }

  // Folding multiplies a filter and its amax alike, so what carries over is amax / max |w|.
  void match_constant(const std::string& name, const RangeEntry& entry, ValueId id, const Tensor& values) {
    for (const NodeId reader : as_read_.value(id).readers) {
      const Node& node = as_read_.node(reader);
      if (node.is("Identity") || node.is("Cast")) match_constant(name, entry, node.output(), values);
      if (node.is("Transpose"))
        match_constant(name, entry, node.output(), transposed(values, permutation_of(as_read_, node)));
      if (node.op->role != QuantRole::kProduct || node.input(1) != id || !products_.contains(node.name))
        continue;
      const NodeId product = products_[node.name];
      const std::vector<double> before =
          channel_amax(cast(values, DType::kFloat32), output_channel_axis(node, values.rank()));
      std::vector<double> amax = per_channel(name, entry, before.size(), node);
      const std::vector<double> after = own_amax(product);
      if (after.size() != before.size()) continue;
      for (size_t k = 0; k < amax.size(); ++k)
        if (before[k] > 0) amax[k] *= after[k] / before[k];
      weights[product] = std::move(amax);
    }
  }

  std::map<NodeId, std::vector<double>> weights;

 private:
  ValueId stored_weights(const Node& product) const {
    ValueId id = product.input(1);
    while (as_read_.producer(id, "Transpose") || as_read_.producer(id, "Identity") ||
           as_read_.producer(id, "Cast"))
      id = as_read_.node(as_read_.value(id).producer).input(0);
    return id;
  }

  std::vector<double> own_amax(NodeId product) const {
    const Node& node = graph_.node(product);
    const Tensor values = graph_.constant(node.input(1));
    if (!values || values.dtype() != DType::kFloat32) return {};
    return channel_amax(values, output_channel_axis(node, values.rank()));
  }

  static std::vector<double> per_channel(const std::string& name, const RangeEntry& entry, size_t channels,
                                         const Node& product) {
    if (entry.channel_amax.size() == channels) return entry.channel_amax;
    if (entry.channel_amax.size() > 1) {
      refuse(fmt::format("the ranges file gives {} values of amax for {}, but {} has {} output channels",
                         entry.channel_amax.size(), quote(name), product.label(), channels),
             "give one for each output channel, or one for all");
    }
    return std::vector<double>(channels, entry.range.amax());
  }

  const Graph &graph_, &as_read_;
  std::map<std::string, NodeId> products_;  // Of `graph_`, by each of the user's names for them.
  std::map<std::string, ValueId> stored_;   // Of `as_read_`: each product's weights.
};

}  // namespace

GivenRange given_range(const Range& range, bool symmetric) {
  std::string fault = range_fault(range);
  if (!fault.empty()) return {{}, std::move(fault)};
  return {grid_for(range, symmetric ? Freedom::kNone : Freedom::kZeroPoint)};
}

bool has_own_scale(const Graph& graph, ValueId id) {
  if (id == kNone) return false;
  if (graph.producer(id, "DequantizeLinear") != nullptr) return true;
  for (std::vector<ValueId> left{id}; !left.empty();) {
    const Value& value = graph.value(left.back());
    left.pop_back();
    for (const NodeId reader : value.readers) {
      const Node& node = graph.node(reader);
      if (node.op->role == QuantRole::kQuantizer) return true;
      if (node.is("Identity") || (graph.constant(id) && node.is("Transpose"))) left.push_back(node.output());
    }
  }
  return false;
}

GivenRanges match_ranges(const Graph& graph, const Graph& as_read, const RangesFile& file, bool symmetric,
                         const Observer& observer) {
  GivenRanges given;
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    const std::optional<Rounding> own = node.is("QuantizeLinear") ? rounding_of(graph, &node) : std::nullopt;
    if (own && own->scale > 0) given.tensors.emplace(node.input(0), GivenRange{*own, "", true});
  }

  WeightMatcher matcher(graph, as_read);
  Tensors named;  // By ids of `as_read`.
  std::vector<std::string> unmatched;
  for (const auto& [name, entry] : file.entries) {
    if (!entry.layer.empty()) {
      if (!matcher.match_layer(name, entry)) unmatched.push_back(name);
      continue;
    }
    const ValueId before = as_read.find_value(name), now = graph.find_value(name);
    // An exported model that has lost its Q/DQ nodes still smooths the tensor before it would round it.
    if (const ValueId smoothed = graph.find_value(name + std::string(kSmoothedMark)); smoothed != kNone)
      given.tensors.emplace(smoothed, given_range(entry.range, symmetric));
    if (before == kNone && now == kNone) unmatched.push_back(name);
    if (const Tensor values = as_read.constant(before)) {
      matcher.match_constant(name, entry, before, values);
      continue;
    }
    const GivenRange range = given_range(entry.range, symmetric);
    if (before != kNone) named.emplace(before, range);
    if (now != kNone && graph.value(now).name == name) given.tensors.emplace(now, range);
  }
  warn_unmatched(as_read, unmatched, observer);
  warn_overruled(as_read, file, observer);
  given.weights = std::move(matcher.weights);

  // A tensor's own name comes first, then its aliases, then what is carried to it.
  for (const bool carried : {false, true}) {
    if (carried) carry(as_read, named, symmetric);
    for (const auto& [before, range] : named)
      if (const ValueId now = graph.find_value(as_read.value(before).name); now != kNone)
        given.tensors.emplace(now, range);
  }
  carry(graph, given.tensors, symmetric);
  return given;
}

}  // namespace octavo
