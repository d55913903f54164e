#include "ops/arithmetic.h"

#include <cstring>

namespace octavo {

Tensor optional_input(Inputs inputs, size_t index) {
  return index < inputs.size() ? inputs[index] : Tensor();
}

std::vector<double> to_doubles(const Tensor& tensor) {
  const Tensor wide = cast(tensor, DType::kFloat64);
  const std::span<double> values = wide.values<double>();
  return {values.begin(), values.end()};
}

void store(const Tensor& values, const Tensor& output) {
  check(values.size() == output.size(), "a reference result has the wrong number of elements");
  if (output.size() > 0) std::memmove(output.data(), cast(values, output.dtype()).data(), output.bytes());
}

void store(std::vector<double> values, const Tensor& output) {
  store(Tensor(DType::kFloat64, {static_cast<int64_t>(values.size())}, values.data()), output);
}

View broadcast_view(const Tensor& tensor, const Extents& shape) {
  check(tensor.shape().size() <= shape.size(), "a tensor has too many axes to broadcast");
  View view{tensor.data(), tensor.dtype(), shape, Extents(shape.size(), 0)};
  const Extents strides = dense_strides(tensor.shape());
  const size_t skipped = shape.size() - strides.size();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (tensor.shape()[axis] == 1) continue;
    check(tensor.shape()[axis] == shape[skipped + axis], "a tensor does not broadcast");
    view.strides[skipped + axis] = strides[axis];
  }
  return view;
}

Tensor broadcast_to(const Tensor& tensor, const Extents& shape) {
  return tensor.shape() == shape ? tensor : to_tensor(broadcast_view(tensor, shape));
}

std::vector<double> centered(const Tensor& codes, const Tensor& zero_point) {
  std::vector<double> values = to_doubles(codes);
  if (!zero_point) return values;
  const std::vector<double> zeros = to_doubles(broadcast_to(zero_point, codes.shape()));
  for (size_t i = 0; i < values.size(); ++i) values[i] -= zeros[i];
  return values;
}

Lanes lanes_of(const Extents& shape, int first, int end) {
  Lanes lanes{1, 1, 1};
  for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
    if (axis < first) {
      lanes.outer *= shape[axis];
    } else if (axis < end) {
      lanes.length *= shape[axis];
    } else {
      lanes.inner *= shape[axis];
    }
  }
  return lanes;
}

}  // namespace octavo
