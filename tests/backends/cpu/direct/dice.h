// Seeded choices for property tests.
#pragma once

#include <random>

#include "support/layers.h"

namespace octavo::testing {

class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int n) { return between(1, n) == 1; }
  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[random_() % options.size()];
  }

  // At the edges of every vector width.
  int channels() { return among({1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 64, 65, 130}); }

  Format format(DType dtype) {
    const int lowest = dtype == DType::kInt8 ? -128 : 0;
    return {dtype, is_8bit(dtype) ? lowest + among({0, 128, 255, between(0, 255)}) : 0, among({0, 0, 5})};
  }
  Format codes() { return format(among({DType::kUInt8, DType::kInt8})); }
  Format stored() { return one_in(3) ? format(DType::kFloat32) : codes(); }

  // Axes in a random order.
  std::vector<int> order(int rank) {
    std::vector<int> axes;
    for (int axis = 0; axis < rank; ++axis) axes.insert(axes.begin() + between(0, axis), axis);
    return axes;
  }

  Window2D window(int largest) {
    if (one_in(2)) return square_window(between(2, largest), between(1, 2));
    Window2D window;
    for (int axis = 0; axis < 2; ++axis) {
      window.size[axis] = between(1, largest);
      window.stride[axis] = between(1, 4);
      window.dilation[axis] = among({1, 1, 2, 3});
      window.pad_before[axis] = between(0, 3);
      window.pad_after[axis] = between(0, 3);
    }
    return window;
  }

  // An input size that holds at least one window.
  int extent(const Window2D& window, int axis, int most) {
    const int span = (window.size[axis] - 1) * window.dilation[axis] + 1;
    return std::max(between(1, most), span - window.pad_before[axis] - window.pad_after[axis]);
  }

 private:
  std::mt19937 random_;
};

}  // namespace octavo::testing
