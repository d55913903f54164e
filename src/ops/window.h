// Sliding windows over any number of spatial axes, for convolutions and pools.
#pragma once

#include "graph/graph.h"

namespace octavo {

// A Window whose pads may depend on free sizes, and the spatial sizes of its result.
struct Sliding {
  Extents size, strides, dilations;
  Shape pad_before, pad_after, output;

  int64_t reach(size_t axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
  // From the start of the first window to the end of the last.
  Dim covered(size_t axis) const { return (output[axis] - 1) * strides[axis] + reach(axis); }
};

// `input` and `weights` are whole shapes, with their two leading axes.
Sliding slide_pool(const Attributes& attributes, const Shape& input);
Sliding slide_convolution(const Attributes& attributes, const Shape& input, const Shape& weights);
Sliding slide_transposed(const Attributes& attributes, const Shape& input, const Shape& weights);
// Whichever of those suits the node.
Sliding sliding_of(const Graph& graph, const Node& node);

// [batch, channels, the sliding's output...]. Refuses, or assumes away, an input that is too small.
Shape slid_shape(const Sliding& sliding, const Shape& input, const Dim& channels,
                 std::vector<Assumption>& assumptions);

constexpr int64_t kPadding = -1;
constexpr int64_t kBeyondPadding = -2;

// For each position of the window, where `tap` lies in one channel of `image`: an offset, or one of the two
// above. Both shapes are whole. For a ConvTranspose the image is the output.
Extents tap_offsets(const Sliding& sliding, const Extents& tap, const Extents& positions,
                    const Extents& image);

}  // namespace octavo
