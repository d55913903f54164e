#include "ops/sizes.h"

#include "ops/rules.h"

namespace octavo {

ValueId size_along(Import& node, ValueId tensor, int axis) {
  const int64_t start = resolve_axis(axis, node.value(tensor).rank());
  return node.step("Shape", {tensor}, {{{"start", start}, {"end", start + 1}}});
}

ValueId reshape_to(Import& node, ValueId tensor, std::vector<ValueId> sizes) {
  const ValueId shape = sizes.empty() ? node.integers("shape", {})
                                      : node.step("Concat", std::move(sizes), {{{"axis", int64_t{0}}}});
  return node.step("Reshape", {tensor, shape}, {{{"allowzero", int64_t{1}}}});
}

ValueId permute(Import& node, ValueId tensor, const Extents& order) {
  return std::ranges::is_sorted(order) ? tensor : node.step("Transpose", {tensor}, {{{"perm", order}}});
}

ValueId unsqueeze(Import& node, ValueId tensor, const Extents& axes) {
  return node.step("Unsqueeze", {tensor, node.integers("axes", axes)});
}

ValueId positions_along(Import& node, ValueId tensor, int axis) {
  const ValueId length = node.step("Squeeze", {size_along(node, tensor, axis), node.integers("axes", {0})});
  return node.step("Range", {node.scalar(0, length), length, node.scalar(1, length)});
}

}  // namespace octavo
