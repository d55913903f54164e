#include "rewrite/repeats.h"

#include <cstring>

namespace octavo {

bool repeats_along(const Tensor& constant, int axis) {
  const size_t step = dense_strides(constant.shape())[axis] * size_of(constant.dtype());
  const size_t block = step * constant.shape()[axis];
  const auto* bytes = static_cast<const char*>(constant.data());
  for (size_t at = 0; at < constant.bytes(); at += block)
    if (std::memcmp(bytes + at, bytes + at + step, block - step) != 0) return false;
  return true;
}

}  // namespace octavo
