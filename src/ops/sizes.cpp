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

ValueId columns_of(Import& node, ValueId x, int64_t first, int64_t count, int64_t step) {
  return node.step("Slice",
                   {x, node.integers("starts", {first}), node.integers("ends", {first + count * step}),
                    node.integers("axes", {-1}), node.integers("steps", {step})});
}

ValueId split_heads(Import& node, ValueId x, int64_t heads) {
  require_rank(node.value(x), 3, 3);
  if (heads < 1 || heads > kMaxExtent) invalid(fmt::format("it has {} heads", heads));
  const ValueId count = node.integers("heads", {heads});
  const ValueId depth = node.step("Div", {size_along(node, x, 2), count});
  return permute(node, reshape_to(node, x, {size_along(node, x, 0), size_along(node, x, 1), count, depth}),
                 {0, 2, 1, 3});
}

ValueId join_heads(Import& node, ValueId x) {
  const ValueId width = node.step("Mul", {size_along(node, x, 1), size_along(node, x, 3)});
  return reshape_to(node, permute(node, x, {0, 2, 1, 3}),
                    {size_along(node, x, 0), size_along(node, x, 2), width});
}

}  // namespace octavo
