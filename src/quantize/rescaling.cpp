#include "quantize/rescaling.h"

#include "base/arrays.h"

namespace octavo {

Tensor undo_rescaling(const Tensor& values, const Rescaling& rescaling) {
  const Extents& shape = values.shape();
  Extents strides(shape.size()), index(shape.size());
  int64_t channels = 1;
  for (auto axis = rescaling.axes.rbegin(); axis != rescaling.axes.rend(); ++axis) {
    check(*axis >= 0 && *axis < values.rank(), "a rescaled tensor lacks an axis");
    strides[*axis] = channels;
    channels *= shape[*axis];
  }
  check(channels == std::ssize(rescaling.factors) &&
            (rescaling.shifts.empty() || channels == std::ssize(rescaling.shifts)),
        "a rescaled tensor has other channels than its factors");
  Tensor result = values.clone();
  for (float& value : result.values<float>()) {
    const int64_t channel = offset_of(index, strides);
    value = value / rescaling.factors[channel] + (rescaling.shifts.empty() ? 0 : rescaling.shifts[channel]);
    next_index(index, shape);
  }
  return result;
}

}  // namespace octavo
