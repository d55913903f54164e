#include "ops/ranking.h"

#include <algorithm>
#include <bit>

#include "base/arrays.h"

namespace octavo {

std::vector<uint64_t> ascending_keys(const Tensor& tensor) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  const bool real = is_float(tensor.dtype());
  const Tensor wide = cast(tensor, real ? DType::kFloat64 : DType::kInt64);
  std::vector<uint64_t> keys(tensor.size());
  if (real) {
    std::ranges::transform(wide.values<double>(), keys.begin(), [](double x) {
      const auto bits = std::bit_cast<uint64_t>(x + 0.0);
      return x != x ? UINT64_MAX : (bits & kSign) != 0 ? ~bits : bits | kSign;
    });
  } else {
    const uint64_t flip = tensor.dtype() == DType::kUInt64 ? 0 : kSign;
    std::ranges::transform(wide.values<int64_t>(), keys.begin(),
                           [&](int64_t x) { return static_cast<uint64_t>(x) ^ flip; });
  }
  return keys;
}

void sort_least(std::span<Ranked> entries, size_t count) {
  // A heap turns most entries away with one comparison, but is slow to take many in.
  constexpr size_t kHeapShare = 64;
  const auto end = entries.begin() + static_cast<ptrdiff_t>(count);
  if (count * kHeapShare < entries.size()) return std::partial_sort(entries.begin(), end, entries.end());
  std::nth_element(entries.begin(), end, entries.end());
  std::sort(entries.begin(), end);
}

}  // namespace octavo
