#include "quantize/sqnr.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"

namespace octavo {

Tensor padded_like(const Tensor& tensor, const Tensor& other) {
  check(tensor.rank() == other.rank(), "tensors of different ranks were compared");
  Extents shape = tensor.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = std::max(shape[axis], other.shape()[axis]);
  Tensor floats = cast(tensor, DType::kFloat32);
  if (shape == tensor.shape()) return floats;
  Tensor padded(DType::kFloat32, shape);
  View corner = view_of(padded);
  corner.shape = tensor.shape();
  if (tensor.size() > 0) copy(view_of(floats), corner);
  return padded;
}

void Sqnr::add(const Tensor& expected, const Tensor& actual) {
  if (expected.size() != actual.size()) {
    ++resized;
    return add(padded_like(expected, actual), padded_like(actual, expected));
  }
  const Tensor expected_floats = cast(expected, DType::kFloat32),
               actual_floats = cast(actual, DType::kFloat32);
  const std::span<const float> wanted = expected_floats.values<float>(), got = actual_floats.values<float>();
  double squares = 0, errors = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!std::isfinite(wanted[i])) continue;
    const double value = wanted[i], error = got[i] - value;
    squares += value * value;
    errors += error * error;
  }
  signal += squares;
  noise += errors;
}

double Sqnr::db() const {
  if (!std::isfinite(noise)) return -kExactDb;
  return noise == 0 ? kExactDb : std::clamp(10 * std::log10(signal / noise), -kExactDb, kExactDb);
}

void add_sqnrs(Sqnrs& sums, const Batch& expected, const Batch& actual) {
  for (const auto& [name, tensor] : expected)
    if (const auto found = actual.find(name); found != actual.end()) sums[name].add(tensor, found->second);
}

double worst_db(const Sqnrs& sums) {
  double worst = kExactDb;
  for (const auto& [name, sum] : sums) worst = std::min(worst, sum.db());
  return worst;
}

}  // namespace octavo
