#include "backends/cpu/direct/sheets.h"

namespace octavo::cpu {
namespace {

template <class Test>
bool any_operand(const Call& call, Test test) {
  return std::ranges::any_of(call.inputs, test) || std::ranges::any_of(call.outputs, test);
}

// Innermost first, and at least two.
std::vector<MergedAxis> coalesced_axes(const Call& call) {
  const View& output = call.outputs[0];
  std::vector<MergedAxis> axes;
  axes.reserve(output.shape.size() + 2);
  for (int axis = 0; axis < static_cast<int>(output.shape.size()); ++axis) {
    if (output.shape[axis] == 1) continue;
    const auto is_outer = [&](const MergedAxis& other) {
      return std::abs(other.stride(output)) > std::abs(output.strides[axis]);
    };
    axes.insert(std::ranges::find_if(axes, is_outer), {output.shape[axis], axis});
  }
  for (size_t i = 0; i + 1 < axes.size();) {
    const MergedAxis inner = axes[i], outer = axes[i + 1];
    if (any_operand(call, [&](const View& view) {
          return outer.stride(view) != inner.stride(view) * inner.extent;
        })) {
      ++i;
    } else {
      axes[i].extent *= outer.extent;
      axes.erase(axes.begin() + static_cast<ptrdiff_t>(i) + 1);
    }
  }
  if (axes.size() < 2) axes.resize(2);
  return axes;
}

}  // namespace

Sheets::Sheets(const Call& call) : Block({}), axes_(coalesced_axes(call)) {
  for (size_t i = 1; i < axes_.size() && !transposes; ++i) {
    transposes = any_operand(call, [&](const View& view) {
      return axes_[i].stride(view) == 1 && std::abs(axes_[0].stride(view)) > 1;
    });
    if (transposes) std::rotate(&axes_[1], &axes_[i], &axes_[i] + 1);
  }
}

Plane Sheets::plane(const View& view) const {
  const int64_t row_stride = axes_[1].stride(view), column_stride = axes_[0].stride(view);
  int64_t offset = row_ * row_stride + column_ * column_stride;
  for (int64_t i = 2, rest = sheet_; rest > 0; rest /= axes_[i++].extent) {
    offset += rest % axes_[i].extent * axes_[i].stride(view);
  }
  return {address_of(view, offset), row_stride, column_stride};
}

}  // namespace octavo::cpu
