// Reshapes and Transposes in a row, followed by what becomes of each axis of the tensor that they start from.
// An axis may be cut into parts, and parts may be joined into one axis. Written again with the joins last,
// the chain needs no copy wherever its reader takes strides.
#pragma once

#include "rewrite/shaped_patch.h"

namespace octavo {

// The views that end in `value`, first to last, as far up as each is the only reader of its input.
std::vector<const Node*> views_before(const Graph& graph, ValueId value);

class ViewChain {
 public:
  struct Part {
    Dim size;
    int source_axis;
    int id;
  };
  using Axis = std::vector<Part>;  // Outermost first. An axis of size 1 has no parts.

  // Empty if a Reshape cuts across parts. `views` may be empty.
  static std::optional<ViewChain> of(const Graph& graph, ValueId source, std::span<const Node* const> views);

  const std::vector<Axis>& axes() const { return axes_; }
  // Whether a view before the last joins parts, or more than one transposes.
  bool tangled() const { return tangled_; }
  // Leaves out the last part of an axis, for a source that has size 1 in its place.
  void drop_last_part(int axis);
  // A Reshape that cuts, a Transpose and a Reshape that joins, or fewer.
  Shaped add(ShapedPatch& patch, const Shaped& source) const;

 private:
  bool reshape(const Shape& shape);

  std::vector<Axis> axes_;
  std::vector<int> source_order_;  // The parts' ids, as they lie in the source.
  bool tangled_ = false;
};

}  // namespace octavo
