// Every Product becomes one plain convolution over a *grid* of positions, with weights of the kernel's type:
//
// - A matrix product is a 1x1 convolution.
// - A transposed convolution of stride s has s x s *phases*, which read the same inputs and write adjacent
//   outputs. Each phase gets filters of its own.
// - In a grouped one, a column of tiles reads just its groups' channels, with zeros for foreign weights.
// - Weights with a zero point take 9 bits. They are split into INT8 terms, each a *pass* over the input.
#pragma once

#include <bit>
#include <cstdlib>

#include "backends/cuda/hopper/kernels/params.h"
#include "backends/cuda/steps.h"

namespace octavo::cuda::hopper {

// See GridAxis in kernels/params.h.
struct LoweredAxis {
  int taps, stride, dilation, start;
  int phases = 1, origin = 0;
  int most_before, most_after;

  int reach() const { return (taps - 1) * dilation; }
  int border_classes() const { return (most_before + 1) * (most_after + 1); }
  // The bounds of an im2col tensor map. Its upper corner may lie a stride short of the padding.
  bool fits_im2col() const {
    return stride <= 8 && std::abs(start) <= 127 && reach() + stride <= 120 &&
           most_after * dilation <= 120 + reach();
  }
};

struct Lowered {
  const Layer& layer;
  const Product& product;
  LoweredAxis y, x;
  int element_bytes;
  int passes = 1;
  bool pointwise = false;   // Each position reads just the pixel of its own index.
  bool zero_point = false;  // The input has one, or may have at run time.
  bool borders = false;     // And the copy engine pads it, with 0 rather than with the zero point.
  int span;                 // The widest; see span_at().
  int phase_filters;        // The filters of one phase, rounded up to whole spans if there are several.
  StepCode steps;
  unsigned image_loads = 0;  // A bit for each of steps.loads that is an image.
  int image_bytes = 0;       // Of one element of all those.
  // Set if the steps are a GELU of INT8 sums and perhaps a gain for each channel, and the one store has 8
  // bits. That is inexact anyway, so the input's zero point folds into the bias, and the gain into the
  // output's scale. This halves the instructions of a transformer's most costly epilogue.
  GeluCodes gelu_codes = GeluCodes::kNo;

  bool packed() const { return product.packed.has_value(); }
  bool phased() const { return y.phases * x.phases > 1; }
  // Phases and groups do not combine: the weights are then dense.
  bool splits_groups() const { return product.groups > 1 && !phased(); }
  int filters() const { return y.phases * x.phases * phase_filters; }
  int vector_loads() const { return static_cast<int>(steps.loads.size()) - std::popcount(image_loads); }
  int taps() const { return y.taps * x.taps; }
  // The product's own tap (row-major) that is this tap of this phase, or kNone.
  int source_tap(int tap, int phase) const;
};

bool is_tensor_core_precision(const Layer& layer);
bool fits_im2col(const Product& product);
// Too few for the copy engine to be of use.
inline bool has_few_channels(const Product& product) { return product.channels() <= 4; }

// Whether a layer is a Product for the tensor cores. A depthwise one is not, unless it is transposed.
bool is_covered(const Layer& layer);
Lowered lower(const Layer& layer);

// Whether the kernel should gather this Product's input itself; see PackedPatches in kernels/patch.cuh.
bool should_pack(const Layer& layer);

struct Grid {
  int64_t images, height, width;
  int64_t positions() const { return images * height * width; }
};
Grid grid_of(const Lowered& problem, const View& output);

}  // namespace octavo::cuda::hopper
