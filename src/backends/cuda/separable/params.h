// Arguments of kernel.cuh, and the layout of its shared memory.
#pragma once

#include "backends/cuda/stem/params.h"

namespace octavo::cuda::separable {

// What comes before the depthwise convolution.
enum class Front : unsigned char { kNothing, kPointwise, kCells };

// Two units of 16 bytes after every eight keep the pixels of an MMA in different banks.
constexpr int place_of_column(int x) { return x + x / 8 * 2; }

// The input's tile is [row][16 bytes of channels][column]. An odd pitch spreads the stores over the banks.
constexpr int plane_bytes(int columns) { return 16 * ((place_of_column(columns - 1) + 1) | 1); }

// The depthwise results are [slab][group][pair of channels][pixel][2]. A *slab* has 8 pixels of one row, and
// a *group* 16 channels.
constexpr int kGroupBytes = 128;

// Of two adjacent channels; see terms.h. The sums start from the offsets, which are there twice as an MMA
// wants.
struct alignas(16) PairTerms {
  float scale[2], bias[2];
  int offsets[4];
};

// A convolution whose codes stay on the chip.
struct InnerLink {
  const unsigned* weights;
  const PairTerms* terms;
  int zero_point;  // Of its input.
  StepConstants constants;
  Quantizer quantizer;
};

struct Params {
  Pixels input;            // Unless the front is kCells.
  stem::CellSource cells;  // If it is.
  InnerLink front, depthwise;
  Filters projection;
  Epilogue epilogue;                             // Of the last link.
  Extent2D input_size, output_size, pad_before;  // Of the depthwise convolution.
  Extent2D tile;                                 // A block's outputs.
  Divisor tiles_y, tiles_x;
  int slabs_at;  // In shared memory.
  bool reverse;
};

}  // namespace octavo::cuda::separable
