// Kernels slide a window with constant pads over images of two dimensions. Any other convolution or pool is
// brought to that form as it is laid out. The graph stays as it is, so no rounding moves and no step is
// parted from its product.
//
// - A volume [N, C, D, H, W] whose channels are last is also N x D images, or N images of D rows by H x W. A
//   window that is flat in D, or in H and W, needs no more than that.
// - Otherwise a convolution first copies the planes under its taps along D side by side, as more channels. A
//   pool goes over the planes, and then along D.
// - Pads that depend on a free size are written out by that same copy.
#pragma once

#include "ops/window.h"
#include "plan/layer.h"

namespace octavo {

class Places;
struct Plan;

class Windowing {
 public:
  // `node` is a convolution or a pool over two or three dimensions.
  Windowing(const Graph& graph, const Node& node);

  // Empty if kernels can run the node.
  std::string why_not() const;
  // The layer's own window.
  Window2D window() const;
  // Whether the layer reads a copy of the node's input.
  bool copies() const { return gathers_ || !padded_.empty(); }

  // These add layers that come before `reader`, and return the image that they write. The first takes any
  // strides. The second takes an image, and returns it unless the node is a pool of two passes.
  Operand copy(const Operand& input, DType dtype, const Layer& reader, Places& places, Plan& plan) const;
  Operand pool_planes(const Operand& image, const Layer& reader, Places& places, Plan& plan) const;
  // Makes images of the layer's volumes.
  void fold(Layer& layer) const;

 private:
  bool is_flat(int axis) const;
  Window2D window_from(int first_axis) const;
  Operand positions_along(int axis, int64_t tap, const Dim& size, Plan& plan) const;

  const Node& node_;
  const Shape& input_;
  Sliding sliding_;  // Empty for a global pool. Its pads are 0 along the padded axes.
  Shape pad_before_;
  std::vector<int> padded_;  // The spatial axes whose pads are written out.
  bool gathers_ = false, along_depth_ = false;
};

}  // namespace octavo
