#include "backends/cpu/direct/sheets.h"

#include <numeric>

namespace octavo::cpu {
namespace {

template <class Test>
bool any_view(std::span<const View> inputs, std::span<const View> outputs, Test test) {
  return std::ranges::any_of(inputs, test) || std::ranges::any_of(outputs, test);
}

}  // namespace

std::vector<MergedAxis> merged_axes(const View& guide, std::span<const int> axes,
                                    std::span<const View> inputs, std::span<const View> outputs) {
  std::vector<MergedAxis> merged;
  merged.reserve(axes.size() + 2);
  for (const int axis : axes) {
    if (guide.shape[axis] == 1) continue;
    const auto is_outer = [&](const MergedAxis& other) {
      return std::abs(other.stride(guide)) > std::abs(guide.strides[axis]);
    };
    merged.insert(std::ranges::find_if(merged, is_outer), {guide.shape[axis], axis});
  }
  for (size_t i = 0; i + 1 < merged.size();) {
    const MergedAxis inner = merged[i], outer = merged[i + 1];
    if (any_view(inputs, outputs,
                 [&](const View& view) { return outer.stride(view) != inner.stride(view) * inner.extent; })) {
      ++i;
    } else {
      merged[i].extent *= outer.extent;
      merged.erase(merged.begin() + static_cast<ptrdiff_t>(i) + 1);
    }
  }
  if (merged.empty()) merged.emplace_back();
  return merged;
}

int64_t positions_of(std::span<const MergedAxis> axes) {
  int64_t count = 1;
  for (const MergedAxis& axis : axes) count *= axis.extent;
  return count;
}

int64_t offset_at(std::span<const MergedAxis> axes, int64_t position, const View& view) {
  int64_t offset = 0;
  for (size_t i = 0; position > 0; position /= axes[i++].extent)
    offset += position % axes[i].extent * axes[i].stride(view);
  return offset;
}

Sheets::Sheets(const Call& call) : Block({}) {
  std::vector<int> all(call.outputs[0].shape.size());
  std::iota(all.begin(), all.end(), 0);
  axes_ = merged_axes(call.outputs[0], all, call.inputs, call.outputs);
  if (axes_.size() < 2) axes_.resize(2);
  for (size_t i = 1; i < axes_.size() && !transposes; ++i) {
    transposes = any_view(call.inputs, call.outputs, [&](const View& view) {
      return axes_[i].stride(view) == 1 && std::abs(axes_[0].stride(view)) > 1;
    });
    if (transposes) std::rotate(&axes_[1], &axes_[i], &axes_[i] + 1);
  }
}

Plane Sheets::plane(const View& view) const {
  const int64_t row_stride = axes_[1].stride(view), column_stride = axes_[0].stride(view);
  const int64_t offset =
      row_ * row_stride + column_ * column_stride + offset_at(std::span(axes_).subspan(2), sheet_, view);
  return {address_of(view, offset), row_stride, column_stride};
}

}  // namespace octavo::cpu
