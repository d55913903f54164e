// A patch that can add views to symbolic shapes. A graph holds sizes only as tensors, so each free size is
// measured from one of the graph's inputs if it can be, and otherwise from a tensor that the rule offers.
#pragma once

#include "rewrite/rule.h"

namespace octavo {

// A value of the graph or of a patch, which has no shape rule to ask until it is applied.
struct Shaped {
  ValueId id;
  Shape shape;
};

Shaped shaped(const Graph& graph, ValueId id);
// `shape` with leading axes of size 1.
Shape at_rank(Shape shape, size_t rank);
// Whether broadcasting `from` to `to` repeats elements, along any but the last `ignored` axes.
bool stretches(const Shape& from, const Shape& to, size_t ignored = 0);
// Whether both end in the same two sizes.
bool keeps_matrices(const Shape& from, const Shape& to);
// For each axis of `to`, the axis of `from` that it is, or kNone if it has size 1. Empty unless the two
// differ only in axes of size 1.
std::optional<std::vector<int>> axes_kept(const Shape& from, const Shape& to);

class ShapedPatch : public Patch {
 public:
  // The nodes that it adds are named after `name`.
  ShapedPatch(const Graph& graph, std::string name) : Patch(graph), graph_(graph), name_(std::move(name)) {}

  // Sizes may be taken from the value's shape, or its symbolic elements. It may not depend on what the patch
  // replaces.
  void offer(ValueId value);
  void offer_inputs_of(const Node& node);

  ValueId add(std::string_view op_name, std::vector<ValueId> inputs, Attributes attributes = {});
  ValueId integers(const Extents& values) { return add_integers(*this, name_ + "_integers", values); }
  ValueId sizes(const Shape& shape);
  // These add nothing where nothing would change.
  Shaped reshape(const Shaped& x, const Shape& shape);
  Shaped expand(const Shaped& x, const Shape& shape);
  Shaped transpose(const Shaped& x, const Extents& order);

  // The patch, with `old` replaced. Empty if a size was nowhere to be found, or two ports would become one.
  std::optional<Patch> replacing(ValueId old, ValueId with);

 private:
  ValueId measure(const Dim& size);
  ValueId compute(const Dim& size);

  const Graph& graph_;
  std::string name_;
  std::vector<ValueId> offered_;
  bool complete_ = true;
};

}  // namespace octavo
