#include "runtime/timing_inputs.h"

#include <cstring>
#include <random>

#include "base/arrays.h"
#include "plan/stages.h"
#include "runtime/faults.h"

namespace octavo {
namespace {

void repeat_into(const Tensor& tensor, const Tensor& pattern) {
  auto* to = static_cast<char*>(tensor.data());
  for (size_t at = 0; at < tensor.bytes(); at += pattern.bytes())
    std::memcpy(to + at, pattern.data(), std::min(pattern.bytes(), tensor.bytes() - at));
}

// Integers are ones, which suit a mask, unless they index a table.
Tensor random_pattern(const Port& port, int64_t size, std::optional<int64_t> index_bound) {
  // A prime, so that no two rows or channels come out alike.
  constexpr int64_t kLongest = 262139;
  const int64_t length = std::min(size, kLongest);
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): timings should repeat.
  if (index_bound > 0) {
    Extents indices(length);
    for (int64_t& index : indices) index = static_cast<int64_t>(random() % *index_bound);
    return integer_tensor({length}, indices, port.dtype);
  }
  if (!is_float(port.dtype) && !is_8bit(port.dtype)) return integer_tensor({1}, {1}, port.dtype);
  std::normal_distribution<float> normal(port.dtype == DType::kUInt8 ? 128 : 0, is_8bit(port.dtype) ? 40 : 1);
  const Tensor values(DType::kFloat32, {length});
  for (float& value : values.values<float>()) value = normal(random);
  return cast(values, port.dtype);
}

}  // namespace

Batch timing_inputs(const Plan& plan, const Bindings& given, const Batch& sample) {
  const Bindings bindings = with_typical_found_sizes(plan, given);
  Batch inputs;
  const std::vector<std::optional<int64_t>> bounds = index_bounds(plan, bindings);
  for (const Port& port : plan.inputs) {
    const Tensor& tensor = inputs[port.name] = Tensor(port.dtype, evaluate(port.shape, bindings));
    const auto found = sample.find(port.name);
    const Tensor given = found == sample.end() ? Tensor{} : found->second;
    const bool fits = given.size() > 0 && given.dtype() == port.dtype && given.rank() == tensor.rank() &&
                      (tensor.rank() == 0 || std::equal(given.shape().begin() + 1, given.shape().end(),
                                                        tensor.shape().begin() + 1));
    repeat_into(tensor,
                fits ? given : random_pattern(port, tensor.size(), bounds[&port - plan.inputs.data()]));
  }
  return inputs;
}

}  // namespace octavo
