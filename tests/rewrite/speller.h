// Writes formulas as nodes. Where there are several ways to, the seed picks one.
#pragma once

#include "base/arrays.h"
#include "support/graphs.h"

namespace octavo::testing {

inline const Dim kBatch = Dim::symbol("batch"), kQueries = Dim::symbol("queries"),
                 kKeys = Dim::symbol("keys");

class Speller : public GraphBuilder {
 public:
  using GraphBuilder::GraphBuilder;

  bool coin() { return pick(0, 1) == 1; }
  // The node is named after its operator.
  ValueId node(std::string_view op_name, std::vector<ValueId> inputs, Attributes attributes = {}) {
    return op(op_name, std::string(op_name), std::move(inputs), std::move(attributes));
  }
  Notes& notes_of(ValueId id) { return graph.notes(graph.value(id).producer); }

  ValueId either_way(std::string_view op_name, ValueId a, ValueId b) {
    return node(op_name, coin() ? std::vector{a, b} : std::vector{b, a});
  }
  ValueId add(ValueId a, ValueId b) { return either_way("Add", a, b); }
  ValueId mul(ValueId a, ValueId b) { return either_way("Mul", a, b); }
  ValueId times(ValueId x, float factor) {
    return coin() ? mul(x, scalar(factor)) : node("Div", {x, scalar(1 / factor)});
  }
  ValueId square(ValueId x) { return coin() ? mul(x, x) : node("Pow", {x, scalar(2)}); }
  ValueId cast_to(ValueId x, DType dtype) {
    return node("Cast", {x}, {{{"to", static_cast<int64_t>(dtype)}}});
  }

  ValueId integer(int64_t value) { return graph.add_constant("integer", integer_tensor({}, {value})); }
  ValueId size(ValueId x, int axis) { return node("Gather", {node("Shape", {x}), integer(axis)}); }
  // A vector of these scalars.
  ValueId sizes(std::vector<ValueId> parts) {
    Extents known;
    for (const ValueId part : parts)
      if (graph.constant(part)) known.push_back(to_integers(graph.constant(part))[0]);
    if (known.size() == parts.size()) return integers(known);
    for (ValueId& part : parts)
      part = graph.constant(part) ? integers(to_integers(graph.constant(part))) : unsqueeze(part, {0});
    return concat(parts, 0);
  }
  ValueId range(ValueId first, ValueId end) { return node("Range", {first, end, integer(1)}); }
  ValueId concat(const std::vector<ValueId>& parts, int64_t axis) {
    return node("Concat", parts, {{{"axis", axis}}});
  }
  ValueId unsqueeze(ValueId x, const Extents& axes) { return node("Unsqueeze", {x, integers(axes)}); }
  ValueId reshape(ValueId x, const std::vector<ValueId>& parts) { return node("Reshape", {x, sizes(parts)}); }
  ValueId transpose(ValueId x, const Extents& order) { return node("Transpose", {x}, {{{"perm", order}}}); }
  // True for about half of the elements of a new input.
  ValueId flags(const std::string& name, Shape shape) {
    return node("Greater", {input(name, std::move(shape)), scalar(0)});
  }
};

}  // namespace octavo::testing
