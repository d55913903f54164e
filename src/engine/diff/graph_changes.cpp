#include <algorithm>
#include <array>

#include "base/arrays.h"
#include "base/text.h"
#include "engine/diff/changes.h"
#include "graph/operator.h"
#include "ops/control_flow.h"
#include "quantize/sqnr.h"
#include "rewrite/rounding.h"

namespace octavo {
namespace {

using Kind = Change::Kind;

// The constant itself, or the codes, scales and zero points.
std::vector<Tensor> stored_parts(const Graph& graph, ValueId id) {
  if (graph.constant(id)) return {graph.constant(id)};
  std::vector<Tensor> parts;
  for (const ValueId input : graph.node(graph.value(id).producer).inputs)
    if (input != kNone) parts.push_back(graph.constant(input));
  return parts;
}

std::string weights_text(const Graph& graph, ValueId id) {
  if (id == kNone) return "";
  const std::vector<Tensor> parts = stored_parts(graph, id);
  return fmt::format("{} {}{}", name_of(parts[0].dtype()), shape_text(parts[0].shape()),
                     parts.size() > 1 && parts[1].size() == 1 ? " with one scale" : "");
}

std::string grid_text(const std::optional<Rounding>& grid) {
  if (!grid) return "not rounded";
  const std::string zero = grid->zero_point == 0 ? "" : fmt::format(" zero {}", grid->zero_point);
  return fmt::format("{:.6g} {}{}", grid->scale, name_of(grid->dtype), zero);
}

std::optional<Quantization> public_grid(const std::optional<Rounding>& grid) {
  return grid ? std::optional(Quantization{grid->scale, grid->zero_point}) : std::nullopt;
}

bool same_rescalings(const Side& a, const Side& b) {
  return std::ranges::equal(
      a.state().file.manifest.rescalings, b.state().file.manifest.rescalings,
      [](const auto& first, const auto& second) { return first.second.factors == second.second.factors; });
}

// Codes pass unchanged through a node that only moves them, so its result has no scale of its own.
ValueId first_holder(const Graph& graph, ValueId id) {
  for (;;) {
    id = unrounded(graph, id);
    if (graph.value(id).producer == kNone) return id;
    const Node& node = graph.node(graph.value(id).producer);
    if (role_of(graph, node) != QuantRole::kMoves || node.is("Concat") || is_weight(graph, node.input(0)))
      return id;
    id = node.input(0);
  }
}

// Where an operand comes from: a group of layers, an input of the model, or neither if it is a constant.
// Rewrites move nodes within a layer, so only another layer is another source.
using Source = std::pair<int, std::string>;

// Empty if the `other` graph has no such node or input, which is listed by itself.
std::optional<Source> source_of(const MatchedSide& own, const Graph& other, ValueId id) {
  const Graph& graph = own.side->graph;
  if (id == kNone || is_weight(graph, id)) return Source{kNone, ""};
  const Value& value = graph.value(unrounded(graph, id));
  if (value.producer == kNone) {
    const ValueId namesake = other.find_value(value.name);
    if (namesake != kNone && other.is_input(namesake)) return Source{kNone, value.name};
  } else if (own.partners[value.producer] != kNone) {
    return Source{Match::group_writing(own, id), ""};
  }
  return {};
}

std::string reading_text(const Graph& graph, ValueId id) {
  return "reads " + (id == kNone ? "nothing" : graph.value(unrounded(graph, id)).name);
}

// What a node holds in its bodies, at any depth.
struct HeldParts {
  explicit HeldParts(const Node& holder) {
    for (const HeldGraph& body : bodies_of(holder))
      visit_graphs(*body.graph, [&](const Graph& graph) { add(graph); });
  }

  void add(const Graph& graph) {
    for (const NodeId id : graph.order()) {
      const Node& node = graph.node(id);
      operations.emplace_back(node.op, has_bodies(node) ? Attributes{} : node.attributes);
      if (node.op->role != QuantRole::kQuantizer)
        origins.insert(node.notes.origins.begin(), node.notes.origins.end());
      for (const ValueId input : node.inputs)
        if (graph.constant(input)) constants.push_back(graph.constant(input));
    }
  }

  std::vector<std::pair<const Operator*, Attributes>> operations;
  std::set<std::string> origins;
  std::vector<Tensor> constants;
};

class GraphComparer {
 public:
  GraphComparer(Match& match, std::vector<Change>& general)
      : match_(match),
        general_(general),
        a_(match.a.side->graph),
        b_(match.b.side->graph),
        rescaled_alike_(same_rescalings(*match.a.side, *match.b.side)) {}

  void compare() {
    list_foreign(match_.a);
    list_foreign(match_.b);
    for (const NodeId id : a_.order())
      if (const NodeId partner = match_.a.partners[id]; partner != kNone) compare_nodes(id, partner);
    for (const ValueId id : a_.outputs())
      if (const ValueId other = b_.find_value(a_.value(id).name); other != kNone && b_.is_output(other))
        compare_grids(id, other, kNone);
  }

 private:
  std::vector<Change>& changes_of(int group) {
    return group == kNone ? general_ : match_.groups[group].changes;
  }

  void list_foreign(const MatchedSide& own) {
    for (const NodeId id : own.foreign) {
      const Node& node = own.side->graph.node(id);
      const int group = own.node_groups[id];
      if (group == kNone) continue;  // It only computes shapes.
      std::vector<Change>& changes = changes_of(group);
      // A layer that the other model lacks was not fused there.
      if (match_.groups[group].a.empty() || match_.groups[group].b.empty())
        std::erase_if(changes, [](const Change& change) { return change.kind == Kind::kFusion; });
      Change& change = changes.emplace_back(Change{Kind::kModel, user_name(node)});
      (&own == &match_.a ? change.a : change.b) = node.op->name;
    }
  }

  void compare_nodes(NodeId a_id, NodeId b_id) {
    const Node &a = a_.node(a_id), &b = b_.node(b_id);
    int group = match_.a.node_groups[a_id];
    if (group == kNone) group = Match::group_writing(match_.a, a.output());
    if (a.op == b.op && has_bodies(a)) {
      // What bodies capture is in the order in which they read it, so only equal ones have inputs that match.
      if (!compare_bodies(a, b, group)) return;
    } else if (a.op != b.op || a.attributes != b.attributes) {
      changes_of(group).push_back({Kind::kModel, user_name(a), std::string(a.op->name),
                                   a.op == b.op ? "other attributes" : std::string(b.op->name)});
      if (a.op != b.op) return;
    }
    for (size_t i = 0; i < std::max(a.inputs.size(), b.inputs.size()); ++i) {
      const ValueId in_a = a.input(i), in_b = b.input(i);
      const bool a_fixed = in_a == kNone || is_weight(a_, in_a),
                 b_fixed = in_b == kNone || is_weight(b_, in_b);
      if (a_fixed && b_fixed) {
        // A new shape follows from the inputs' sizes, and a corrected bias from a new precision.
        const bool follows = a.is("Reshape") || a.is("Expand") ||
                             (a.op->role == QuantRole::kProduct && i == 2 &&
                              has_change(changes_of(group), {Kind::kPrecision}));
        if (!follows) compare_weights(in_a, in_b, group);
      } else {
        compare_sources(a, in_a, in_b, group);
        if (!a_fixed && !b_fixed) compare_grids(in_a, in_b, group);
      }
    }
  }

  // True if they are the same.
  bool compare_bodies(const Node& a, const Node& b, int group) {
    const HeldParts in_a(a), in_b(b);
    if (in_a.operations == in_b.operations && std::ranges::equal(in_a.constants, in_b.constants, identical))
      return true;
    const bool same_nodes = in_a.origins == in_b.origins;
    changes_of(group).push_back({same_nodes ? Kind::kWeights : Kind::kModel, user_name(a),
                                 std::string(a.op->name),
                                 same_nodes ? "other weights or scales inside" : "other nodes inside"});
    return false;
  }

  void compare_sources(const Node& reader, ValueId in_a, ValueId in_b, int group) {
    const std::optional<Source> a = source_of(match_.a, b_, in_a), b = source_of(match_.b, a_, in_b);
    if (a && b && a != b)
      changes_of(group).push_back(
          {Kind::kModel, user_name(reader), reading_text(a_, in_a), reading_text(b_, in_b)});
  }

  void compare_weights(ValueId in_a, ValueId in_b, int group) {
    if (in_a == kNone && in_b == kNone) return;
    const bool both = in_a != kNone && in_b != kNone;
    if (both && std::ranges::equal(stored_parts(a_, in_a), stored_parts(b_, in_b), identical)) return;
    const auto name_in = [](const Graph& graph, ValueId id) {
      return id == kNone ? "" : graph.value(unrounded(graph, id)).name;
    };
    const std::string a_name = name_in(a_, in_a), b_name = name_in(b_, in_b);
    // Each rewrite of a constant lengthens its name.
    const bool a_is_nearer = in_b == kNone || (both && a_name.size() <= b_name.size());
    Change change{Kind::kWeights, a_is_nearer ? a_name : b_name, weights_text(a_, in_a),
                  weights_text(b_, in_b)};
    if (both && a_.value(in_a).shape == b_.value(in_b).shape) {
      Sqnr sum;
      sum.add(weight_values(a_, in_a), weight_values(b_, in_b));
      if (sum.noise == 0) return;
      change.sqnr_db = sum.db();
      // Other factors on the channels make equivalent weights look unrelated.
      const bool a_rescaled = a_name.find(kEqualizedMark) != std::string::npos,
                 b_rescaled = b_name.find(kEqualizedMark) != std::string::npos;
      if (a_rescaled != b_rescaled || (a_rescaled && !rescaled_alike_)) {
        change.a += a_rescaled ? " rescaled" : "";
        change.b += b_rescaled ? " rescaled" : "";
        change.sqnr_db.reset();
      }
    }
    changes_of(group).push_back(std::move(change));
  }

  // A scale belongs to the layer that stores the codes, and that of a model's input to its first reader.
  void compare_grids(ValueId in_a, ValueId in_b, int reader) {
    const std::optional<Rounding> a = dequantized_from(a_, in_a), b = dequantized_from(b_, in_b);
    if (a == b) return;
    const ValueId holder = first_holder(a_, in_a);
    const int writer = Match::group_writing(match_.a, holder);
    std::vector<Change>& changes = changes_of(writer == kNone ? reader : writer);
    if (!(a && b) && has_change(changes, {Kind::kPrecision})) return;
    const Change change{Kind::kScale,   a_.value(a_.is_output(in_a) ? in_a : unrounded(a_, in_a)).name,
                        grid_text(a),   grid_text(b),
                        public_grid(a), public_grid(b)};
    if (listed_grids_.insert({a_.value(holder).name, change.a, change.b}).second) changes.push_back(change);
  }

  Match& match_;
  std::vector<Change>& general_;
  const Graph &a_, &b_;
  bool rescaled_alike_;
  std::set<std::array<std::string, 3>> listed_grids_;
};

}  // namespace

void find_graph_changes(Match& match, std::vector<Change>& general) {
  GraphComparer(match, general).compare();
}

}  // namespace octavo
