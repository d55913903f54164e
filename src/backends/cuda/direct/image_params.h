// Arguments of the kernels that work on images: products and pools.
#pragma once

#include "backends/cuda/params.h"

namespace octavo::cuda {

// `pitch` counts elements from pixel to pixel. Of a scalar or a vector, it is the stride over the channels.
struct Pixels {
  void* data;
  int pitch;
};

struct Epilogue {
  static constexpr int kMostLoads = 16;
  Pixels loads[kMostLoads], stores[2];
  Quantizer quantizers[2];
  StepConstants constants;
  int channels;
};

// Height, then width.
struct Extent2D {
  int y, x;
};

struct Windowing {
  Pixels input;
  Extent2D input_size, output_size, size, stride, dilation, pad_before, pad_after;
};

// A product's constants. The arrays are over the filters, and padded to whole vectors.
struct Filters {
  const void* weights;
  const float *scale, *bias;
  const int *weight_sum, *weight_zero;
  int zero_point;
  const void* zero_point_input;  // If not null, it stands for zero_point.
};

struct PoolParams {
  Windowing window;
  Epilogue epilogue;
  float scale;
  int zero_point;
  bool count_padding, reverse;
  Divisor vectors, columns, rows;  // A global pool uses the first alone, for blocks rather than vectors.
  unsigned threads;
};

// Four adjacent channels are a quad. Threads run over the quads of a chunk, the tiles, and then the chunks.
struct DepthwiseParams {
  Windowing window;
  Filters filters;
  Epilogue epilogue;
  Divisor chunk_quads, tile_columns, tile_rows, chunks;
  int quads;
  unsigned threads;
  bool reverse;
};

// The depth of the matrix product is cut into chunks of four words, each within one tap.
struct ProductParams {
  Windowing window;
  Filters filters;
  Epilogue epilogue;
  Divisor columns, rows, chunks_per_tap, window_columns, tiles_per_group, filter_tiles;
  int group_channels, group_filters, taps, depth_steps;
  unsigned pixels;
  bool aligned;  // Every group's first channel lies at a whole chunk.
};

}  // namespace octavo::cuda
