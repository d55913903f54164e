#include "backends/cuda/direct/axes.h"

#include <algorithm>
#include <numeric>

#include "plan/strides.h"

namespace octavo::cuda {

Axes first_axes(size_t count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Bindings guess_sizes(const Operands& operands) {
  Shape strides, sizes;
  for (const Operand* operand : operands) {
    strides.insert(strides.end(), operand->strides.begin(), operand->strides.end());
    sizes.insert(sizes.end(), operand->shape.begin(), operand->shape.end());
  }
  return ample_sizes(strides, sizes, 128);
}

std::vector<Axes> merge_axes(const Axes& axes, const Operands& operands, const Axes& apart) {
  const Shape& shape = operands[0]->shape;
  const Extents strides = evaluate(operands[0]->strides, guess_sizes(operands));
  const auto is_apart = [&](int axis) { return std::ranges::count(apart, axis) > 0; };
  Axes order(axes.rbegin(), axes.rend());
  std::erase_if(order, [&](int axis) { return shape[axis] == 1 && !is_apart(axis); });
  std::ranges::stable_sort(order, {}, [&](int axis) { return std::abs(strides[axis]); });
  std::vector<Axes> loops;
  for (const int axis : order) {
    const int inner = loops.empty() ? kNone : loops.back().back();
    const bool continues = inner != kNone && !is_apart(axis) && !is_apart(inner) &&
                           std::ranges::all_of(operands, [&](const Operand* operand) {
                             return operand->strides[axis] == operand->strides[inner] * shape[inner];
                           });
    if (!continues) loops.emplace_back();
    loops.back().push_back(axis);
  }
  return loops;
}

Access access_of(const Operand& operand, const Axes& axes) {
  if (axes.empty() || operand.strides[axes[0]] == 1) return kContiguous;
  return operand.strides[axes[0]] == 0 ? kBroadcast : kStrided;
}

int64_t extent_of(const Axes& axes, const Extents& shape) {
  int64_t product = 1;
  for (const int axis : axes) product *= shape[axis];
  return product;
}

}  // namespace octavo::cuda
