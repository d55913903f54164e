#include "graph/shape_limits.h"

#include <algorithm>

#include "base/check.h"
#include "base/limits.h"
#include "base/text.h"

namespace octavo {

void check_shape(const Shape& shape, int64_t most_elements) {
  limits::check_rank(shape.size());
  int64_t room = most_elements;
  for (const Dim& size : shape) {
    if (!size.is_constant()) continue;
    room /= std::max<int64_t>(size.value(), 1);
    if (size.value() < 0 || size.value() > limits::kAxis || room == 0) {
      refuse(
          fmt::format("a tensor would have the shape {}; the limits are {} elements, and 0 to {} on an axis",
                      shape_text(shape), most_elements, limits::kAxis),
          "check the model's sizes with onnx.checker, or give smaller ones with --shape");
    }
  }
}

}  // namespace octavo
