#include "base/batches.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"

namespace octavo {

Batch cloned(const Batch& batch) {
  Batch copies;
  for (const auto& [name, tensor] : batch) copies[name] = tensor.clone();
  return copies;
}

size_t batch_bytes(const Batch& batch) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : batch) bytes += tensor.bytes();
  return bytes;
}

std::map<std::string, Extents> batch_shapes(const Batch& batch) {
  std::map<std::string, Extents> shapes;
  for (const auto& [name, tensor] : batch) shapes[name] = tensor.shape();
  return shapes;
}

bool has_nan(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return false;
  const Tensor floats = cast(tensor, DType::kFloat32);
  return std::ranges::any_of(floats.values<float>(), [](float x) { return std::isnan(x); });
}

}  // namespace octavo
