// Where a quantized tensor's values lie, beside the range that its codes cover.
#pragma once

#include <string>
#include <vector>

namespace octavo {

struct TensorHistogram {
  std::string tensor, codes;  // Its names before and after it is rounded.
  float scale = 1;
  int zero_point = 0;
  float low = 0, high = 0;  // What the lowest and the highest code stand for.
  float min = 0, max = 0;   // Of the values in float, and zero.
  float clipped_share = 0;
  // The share of the values in each of equal bins between `from` and `to`. The bins reach at most one range
  // beyond the range, and the outer two also hold whatever lies further out.
  float from = 0, to = 0;
  std::vector<float> shares;
};

}  // namespace octavo
