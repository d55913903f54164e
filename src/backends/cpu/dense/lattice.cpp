#include "backends/cpu/dense/lattice.h"

#include <numeric>

#include "backends/cpu/dense/weights.h"

namespace octavo::cpu::dense {

std::vector<Lattice> lattices_of(const Product& product, int axis) {
  const Window2D& window = product.window;
  const int64_t stride = window.stride[axis], dilation = window.dilation[axis], pad = window.pad_before[axis];
  if (!product.transposed)
    return {{.taps = every_tap(product).taps[axis], .origin = -pad, .stride = stride, .dilation = dilation}};

  std::vector<Lattice> lattices;
  for (int first = 0; first < stride; ++first) {
    Lattice lattice{
        .first = first, .step = window.stride[axis], .dilation = dilation / std::gcd(stride, dilation)};
    // Later taps read earlier inputs.
    for (int tap = window.size[axis] - 1; tap >= 0; --tap) {
      const int64_t reach = first + pad - tap * dilation;
      if (reach % stride != 0) continue;
      if (lattice.taps.empty()) lattice.origin = reach / stride;
      lattice.taps.push_back(tap);
    }
    // Outputs that no tap reaches still get their bias, from a window that holds only padding.
    if (lattice.taps.empty()) lattice.taps = {-1}, lattice.origin = -1, lattice.stride = 0;
    lattices.push_back(std::move(lattice));
  }
  return lattices;
}

}  // namespace octavo::cpu::dense
