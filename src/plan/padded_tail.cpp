#include "plan/padded_tail.h"

#include <algorithm>

#include "graph/found.h"
#include "octavo/error.h"
#include "ops/geometry.h"
#include "rewrite/lost_sizes.h"
#include "rewrite/rounding.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

// In all of the tail's tensors. A GPU writes so many in about the time that it would wait for the host.
constexpr double kMostPaddedElements = 1 << 23;

// The nodes that depend on one value, whose axis 0 counts rows.
class RowTail {
 public:
  RowTail(const Graph& graph, ValueId rows, Dim candidates)
      : graph_(graph),
        count_(graph.value(rows).shape[0]),
        candidates_(std::move(candidates)),
        values_{rows},
        zeros_{rows} {
    for (const NodeId id : graph.order()) {
      const Node& node = graph.node(id);
      if (std::ranges::none_of(node.inputs, [&](ValueId input) { return values_.contains(input); })) continue;
      nodes_.push_back(id);
      values_.insert(node.outputs.begin(), node.outputs.end());
      if (keeps_zeros(node)) zeros_.insert(node.output());
    }
  }

  const std::vector<NodeId>& nodes() const { return nodes_; }

  bool keeps_rows_apart() const {
    return std::ranges::all_of(nodes_, [&](NodeId id) { return keeps_rows_apart(graph_.node(id)); });
  }

  // It keeps rows apart.
  double elements_in_a_row() const {
    double elements = 0;
    for (const ValueId id : values_)
      if (const Value& value = graph_.value(id); !value.symbolic)
        elements += static_cast<double>(product(Shape(value.shape.begin() + 1, value.shape.end())).value());
    return elements;
  }

 private:
  bool keeps_zeros(const Node& node) const {
    const auto zero = [&](ValueId id) { return zeros_.contains(id); };
    if (node.is("Mul"))
      return std::ranges::any_of(node.inputs, zero) && !is_float(graph_.value(node.output()).dtype);
    if (is_any(node, {"Add", "Concat"})) return std::ranges::all_of(node.inputs, zero);
    return zero(node.input(0)) &&
           (only_reshapes(node) || is_any(node, {"Gather", "Slice", "Cast", "Identity", "Expand"}));
  }

  bool keeps_rows_apart(const Node& node) const {
    const Value& result = graph_.value(node.output());
    if (node.outputs.size() > 1 || !node.found.empty() || !node.assumptions.empty()) return false;
    // The count may give other tensors their shape, but must not become data.
    if (result.symbolic) return !graph_.is_output(node.output());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNone) continue;
      const Value& input = graph_.value(node.inputs[i]);
      const bool shapes = i == 1 && (node.is("Reshape") || node.is("Expand"));
      if (values_.contains(node.inputs[i]) ? input.symbolic && !shapes : is_from_data(input.shape))
        return false;
    }
    return result.rank() > 0 && result.shape[0] == count_ &&
           is_constant(Shape(result.shape.begin() + 1, result.shape.end())) && works_row_by_row(node);
  }

  // Whether index 0 is within it whenever there are rows: it can be empty only if there are no candidates.
  bool has_entries(ValueId table) const {
    return std::ranges::all_of(graph_.value(table).shape, [&](const Dim& size) {
      return size != 0 && exact_div(candidates_, floor_div(size, size.common_factor()));
    });
  }

  // Given that its result has the rows on axis 0, and nowhere else.
  bool works_row_by_row(const Node& node) const {
    const bool first = values_.contains(node.input(0)), second = values_.contains(node.input(1));
    // Any other index in the padding might be out of bounds, and fail a valid inference.
    const bool safe = zeros_.contains(node.input(1)) && has_entries(node.input(0));
    if (node.is("Gather")) return first ? !second && node.attributes.integer("axis", 0) > 0 : safe;
    if (node.is("GatherND")) return !first && safe;
    if (node.is("Slice")) {
      const std::optional<Slicing> slicing = slicing_of(graph_, node);
      return slicing && slicing->starts[0] == 0 && slicing->steps[0] == 1;
    }
    // A row of the padding might divide by zero.
    if (node.is("Div") || node.is("Mod")) return !second || is_float(graph_.value(node.input(1)).dtype);
    if (node.is("Concat")) return node.attributes.integer("axis") != 0;
    return only_reshapes(node) || rounding_of(graph_, &node) ||
           is_any(node, {"Expand", "Identity", "Cast",  "Add",   "Sub",     "Mul",   "Min",  "Max",
                         "Clip",   "Neg",      "Abs",   "Floor", "Ceil",    "Round", "Relu", "Sigmoid",
                         "Exp",    "Sqrt",     "Equal", "Less",  "Greater", "Where"});
  }

  const Graph& graph_;
  Dim count_, candidates_;
  std::set<ValueId> values_;
  std::set<ValueId> zeros_;  // Those of them whose padding holds only zeros.
  std::vector<NodeId> nodes_;
};

}  // namespace

bool move_tail_to_padded_rows(Graph& graph, ValueId rows, ValueId padded, const Dim& candidates,
                              const Bindings& typical) {
  const RowTail tail(graph, rows, candidates);
  const Dim room = graph.value(padded).shape[0];
  if (!tail.keeps_rows_apart() || !is_bound(room, typical) ||
      static_cast<double>(room.evaluate(typical)) * tail.elements_in_a_row() > kMostPaddedElements)
    return false;

  Graph moved = graph;
  redirect_readers(moved, rows, padded);
  try {
    for (const NodeId id : tail.nodes()) {
      const Node& node = moved.node(infer_again(moved, id));
      const Value& result = moved.value(node.output());
      if (!node.found.empty() || (!result.symbolic && result.shape[0] != room)) return false;
    }
  } catch (const InputError&) {
    return false;
  }
  graph = std::move(moved);
  return true;
}

}  // namespace octavo
