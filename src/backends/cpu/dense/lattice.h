// A transposed convolution of stride s is s ordinary ones along each axis, whose outputs interleave. Each
// uses only the taps that reach its outputs, so no inserted zero is multiplied.
#pragma once

#include "backends/cpu/dense/routines.h"
#include "plan/layer.h"

namespace octavo::cpu::dense {

// The outputs first, first + step, ... along one axis, and the window that makes them.
struct Lattice {
  int first = 0, step = 1;
  std::vector<int> taps;  // As in Selection.
  int64_t origin = 0, stride = 1, dilation = 1;

  WindowAxis windows(int64_t input_size, int64_t output_size) const {
    return {input_size, divide_up(output_size - first, step), origin, std::ssize(taps), stride, dilation};
  }
};

// Just one, unless the Product is transposed.
std::vector<Lattice> lattices_of(const Product& product, int axis);

}  // namespace octavo::cpu::dense
