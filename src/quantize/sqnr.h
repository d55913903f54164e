// How far one graph's outputs are from another's, as a signal-to-noise ratio.
#pragma once

#include <map>
#include <string>

#include "octavo/tensor.h"

namespace octavo {

// The ratio of no error at all. Its negative is that of a result that is not finite.
constexpr double kExactDb = 200;

// Sums of squares over all elements of any number of samples.
struct Sqnr {
  double signal = 0, noise = 0;
  int64_t resized = 0;  // How often the two differed in size.

  // The two have any types. Where `expected` is not finite, nothing counts, and what only one has is noise.
  void add(const Tensor& expected, const Tensor& actual);
  double db() const;
};

// As FP32, and filled up with zeros along each axis on which the other is longer. They have one rank.
Tensor padded_like(const Tensor& tensor, const Tensor& other);

// By output.
using Sqnrs = std::map<std::string, Sqnr>;

// For each tensor that both have.
void add_sqnrs(Sqnrs& sums, const Batch& expected, const Batch& actual);
// kExactDb if there are none.
double worst_db(const Sqnrs& sums);

}  // namespace octavo
