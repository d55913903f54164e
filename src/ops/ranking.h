// The order of TopK and NonMaxSuppression: by value, and among equals by position.
#pragma once

#include <span>
#include <utility>

#include "octavo/tensor.h"

namespace octavo {

// Numbers that ascend as the elements do. The two zeros are equal, and NaN is above all else.
std::vector<uint64_t> ascending_keys(const Tensor& tensor);

using Ranked = std::pair<uint64_t, int64_t>;  // A key and its position.

// Puts the `count` least first, in order.
void sort_least(std::span<Ranked> entries, size_t count);

}  // namespace octavo
