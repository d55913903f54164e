#include <algorithm>
#include <array>

#include "base/arrays.h"
#include "base/text.h"
#include "engine/diff/changes.h"

namespace octavo {
namespace {

using Kind = Change::Kind;
using Layers = std::vector<const LayerInfo*>;

// Views do no work, so they are no change.
Layers kernels_of(const std::vector<LayerInfo>& layers) {
  Layers kernels;
  for (const LayerInfo& layer : layers)
    if (layer.kind != "view") kernels.push_back(&layer);
  return kernels;
}

Layers links_of(const Layers& kernels) {
  Layers links;
  for (const LayerInfo* kernel : kernels) {
    if (kernel->links.empty()) links.push_back(kernel);
    for (const LayerInfo& link : kernel->links) links.push_back(&link);
  }
  return links;
}

std::set<std::string> shared_nodes(const MatchedSide& own, const LayerInfo& layer) {
  std::set<std::string> nodes;
  for (const std::string& node : layer.nodes)
    if (const auto found = own.shared.find(node); found != own.shared.end()) nodes.insert(found->second);
  return nodes;
}

// Which nodes go together.
std::multiset<std::set<std::string>> partition_of(const MatchedSide& own, const Layers& layers) {
  std::multiset<std::set<std::string>> partition;
  for (const LayerInfo* layer : layers) partition.insert(shared_nodes(own, *layer));
  return partition;
}

std::string format_text(const TensorInfo& tensor) {
  return fmt::format("{} {}", name_of(tensor.dtype), tensor.layout);
}

std::string reformat_text(const LayerInfo& layer) {
  const std::string from = format_text(layer.inputs[0]), to = format_text(layer.outputs[0]);
  return from == to ? "copy of " + from : fmt::format("{} to {}", from, to);
}

std::string layers_text(const Layers& layers) {
  std::vector<std::string> parts;
  for (const LayerInfo* layer : layers)
    parts.push_back(layer->kind == "reformat" ? reformat_text(*layer) : layer->name);
  return parts.empty() ? "" : "[" + join(parts, "] [") + "]";
}

bool only_reformats(const Layers& layers) {
  return std::ranges::all_of(layers, [](const LayerInfo* layer) { return layer->kind == "reformat"; });
}

// Whether the two do the same work, or one does a part of the other's.
bool overlap(const Match& match, const LayerInfo& a, const LayerInfo& b) {
  const std::set<std::string> in_a = shared_nodes(match.a, a), in_b = shared_nodes(match.b, b);
  const bool nodeless = in_a.empty() && in_b.empty() && a.name == b.name;
  return nodeless || std::ranges::any_of(in_a, [&](const std::string& node) { return in_b.contains(node); });
}

// A pair of layers that stand for each other. An activation that has left its convolution stands for nothing.
std::vector<std::array<const LayerInfo*, 2>> counterparts(const Match& match, const Layers& a,
                                                          const Layers& b) {
  if (a.size() == 1 && b.size() == 1) return {{a[0], b[0]}};
  std::vector<std::array<const LayerInfo*, 2>> pairs;
  for (const LayerInfo* in_a : a)
    for (const LayerInfo* in_b : b)
      if ((in_a->kind == in_b->kind || (in_a->multiply_adds > 0 && in_b->multiply_adds > 0)) &&
          overlap(match, *in_a, *in_b))
        pairs.push_back({in_a, in_b});
  return pairs;
}

void compare_precisions(const LayerInfo& a, const LayerInfo& b, std::vector<Change>& changes) {
  // Of merged siblings, the single layer is the more exact name.
  const std::string& name = (b.nodes.size() < a.nodes.size() ? b : a).name;
  const DType a_type = a.outputs[0].dtype, b_type = b.outputs[0].dtype;
  if (a.precision != b.precision) {
    changes.push_back(
        {Kind::kPrecision, name, std::string(name_of(a.precision)), std::string(name_of(b.precision))});
  } else if (a_type != b_type && is_float(a_type) && is_float(b_type)) {
    changes.push_back({Kind::kPrecision, name, fmt::format("{} result", name_of(a_type)),
                       fmt::format("{} result", name_of(b_type))});
  }
}

// Layers inside an If or a Loop go by their names.
void compare_inside(const LayerInfo& a, const LayerInfo& b, bool tactics, std::vector<Change>& changes) {
  for (size_t body = 0; body < std::min(a.bodies.size(), b.bodies.size()); ++body) {
    for (const LayerInfo& in_a : a.bodies[body]) {
      const auto in_b = std::ranges::find(b.bodies[body], in_a.name, &LayerInfo::name);
      if (in_b == b.bodies[body].end() || in_a.kind != in_b->kind || in_a.kind == "view") continue;
      if (in_a.kind != "reformat") compare_precisions(in_a, *in_b, changes);
      if (tactics && in_a.tactic != in_b->tactic)
        changes.push_back({Kind::kTactic, in_a.name, in_a.tactic, in_b->tactic});
      compare_inside(in_a, *in_b, tactics, changes);
    }
  }
}

void compare_group(const Match& match, LayerDiff& group) {
  const Layers a = kernels_of(group.a), b = kernels_of(group.b), a_links = links_of(a), b_links = links_of(b);
  std::vector<Change>& changes = group.changes;
  const std::string a_text = layers_text(a), b_text = layers_text(b);
  if (only_reformats(a) && only_reformats(b)) {
    if (a_text != b_text) changes.push_back({Kind::kReformat, group.name, a_text, b_text});
  } else {
    for (const auto& [in_a, in_b] : counterparts(match, a_links, b_links))
      if (in_a->kind != "reformat" && in_b->kind != "reformat") compare_precisions(*in_a, *in_b, changes);
    if (partition_of(match.a, a) != partition_of(match.b, b) ||
        partition_of(match.a, a_links) != partition_of(match.b, b_links))
      changes.push_back({Kind::kFusion, group.name, a_text, b_text});
  }
  // Two kinds of device have no tactic in common.
  const bool tactics = match.a.side->state().backend->traits().host_memory ==
                       match.b.side->state().backend->traits().host_memory;
  for (const auto& [in_a, in_b] : counterparts(match, a, b)) {
    if (tactics && in_a->tactic != in_b->tactic)
      changes.push_back({Kind::kTactic, in_a->name, in_a->tactic, in_b->tactic});
    compare_inside(*in_a, *in_b, tactics, changes);
  }
}

std::string port_text(const TensorInfo& port) {
  std::string text = fmt::format("{} {}", format_text(port), shape_text(port));
  if (port.range && !port.range->max.empty())
    text += fmt::format(" from {} to {}", shape_text(port.range->min), shape_text(port.range->max));
  return port.range ? fmt::format("{} tuned at {}", text, shape_text(port.range->opt)) : text;
}

void compare_ports(const std::vector<TensorInfo>& a, const std::vector<TensorInfo>& b,
                   std::vector<Change>& changes) {
  std::map<std::string, std::array<std::string, 2>> texts;
  for (const TensorInfo& port : a) texts[port.name][0] = port_text(port);
  for (const TensorInfo& port : b) texts[port.name][1] = port_text(port);
  for (const auto& [name, text] : texts)
    if (text[0] != text[1]) changes.push_back({Kind::kFormat, name, text[0], text[1]});
}

std::string lanes_text(const Description& engine) {
  int last = 0;
  for (const LayerInfo& layer : engine.layers) last = std::max(last, layer.lane);
  return last == 0 ? "1 lane" : fmt::format("{} lanes", last + 1);
}

}  // namespace

bool has_change(const std::vector<Change>& changes, std::initializer_list<Kind> kinds) {
  return std::ranges::any_of(
      changes, [&](const Change& change) { return std::ranges::count(kinds, change.kind) > 0; });
}

void find_plan_changes(Match& match, std::vector<Change>& general) {
  const Description &a = match.a.side->description, &b = match.b.side->description;
  if (a.device != b.device) general.push_back({Kind::kDevice, "", a.device, b.device});
  compare_ports(a.inputs, b.inputs, general);
  compare_ports(a.outputs, b.outputs, general);
  if (lanes_text(a) != lanes_text(b)) general.push_back({Kind::kTactic, "", lanes_text(a), lanes_text(b)});
  for (LayerDiff& group : match.groups) compare_group(match, group);
}

}  // namespace octavo
