// What reference arithmetic is made of. Sums run in double, which also holds any INT8 product exactly.
#pragma once

#include "base/arrays.h"

namespace octavo {

using Inputs = std::span<const Tensor>;
using Outputs = std::span<Tensor>;

// Empty for an input that is omitted.
Tensor optional_input(Inputs inputs, size_t index);

std::vector<double> to_doubles(const Tensor& tensor);
// Converts to the type of `output`, which has as many elements, and writes into its memory.
void store(const Tensor& values, const Tensor& output);
void store(std::vector<double> values, const Tensor& output);

View broadcast_view(const Tensor& tensor, const Extents& shape);
Tensor broadcast_to(const Tensor& tensor, const Extents& shape);
// `codes` less an optional zero point that broadcasts to them.
std::vector<double> centered(const Tensor& codes, const Tensor& zero_point);

// A dense tensor as [outer][length][inner], where `length` covers the axes from `first` up to `end`.
struct Lanes {
  int64_t outer, length, inner;

  int64_t at(int64_t before, int64_t position, int64_t after) const {
    return (before * length + position) * inner + after;
  }
};
Lanes lanes_of(const Extents& shape, int first, int end);

}  // namespace octavo
