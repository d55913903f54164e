// The tensor-core kernels' arguments, and the layouts on which they agree with the host. Sizes, addresses and
// scales are all arguments, so that one compiled kernel serves many layers and every batch.
#pragma once

#include "backends/cuda/params.h"

namespace octavo::cuda::hopper {

constexpr int kMaxStages = 16, kMaxPatchStages = 4, kMaxResidentBursts = 64, kMaxTeams = 4, kMaxLoads = 6;
// Shared memory begins with the barriers, and then the constants of the block's columns.
constexpr int kBarrierBytes = 1024;

// An MMA gives lane quarter q the columns 8 j + 2 q and 8 j + 2 q + 1. The host orders the filters so that,
// within each *span* of columns, those are the q-th quarter of the span's channels. A thread then moves up to
// 16 adjacent bytes at once, with no shuffles. Spans are `widest` wide, then halve to fill up the tile.
constexpr int span_at(int column, int tile_n, int widest) {
  while ((column | (widest - 1)) >= tile_n) widest /= 2;
  return widest;
}

// The constants of the 4 adjacent channels that each lane quarter has among 16 columns.
struct alignas(16) ColumnGroup {
  float scale[4][4], bias[4][4];
  int negated_sum[4][4];  // Of the filter's weights.
};

// In shared memory, the vectors that the steps read follow the columns' constants.
constexpr int vectors_at(int tile_n) {
  return kBarrierBytes + tile_n / 16 * static_cast<int>(sizeof(ColumnGroup));
}

// See Lowered::gelu_codes. The cubic and the quintic are fits to erf's GELU, which err by 2.7e-4 and 3e-5.
enum class GeluCodes : unsigned char { kNo, kCubic, kQuintic, kTanh };

struct alignas(128) TensorMap {
  unsigned long long opaque[16];
};

// A tensor of the epilogue. `pitch` is the bytes between an image's pixels, or between a vector's channels.
struct Port {
  char* data;
  int pitch;
  bool last_use;
};

// The product is computed on a grid. Along an axis, position g reads the inputs g * stride + start + tap *
// dilation. It is output g, or in a transposed convolution the outputs g * phases + origin + phase.
struct GridAxis {
  Divisor positions, dilation, phases;
  int input, output, stride, start, taps, origin;
  int most_before, most_after;  // The most taps that can fall into the padding on either side.
};

// What the two blocks of a cluster have in common. Each loads half of it and multicasts to both.
enum class Pairing : unsigned char { kNone, kInputs, kWeights };

struct ProductParams {
  TensorMap input;
  GridAxis y, x;
  int rows;  // The grid's positions in all images.
  int tiles, stages;
  bool reverse;  // Walk the tiles from last to first.
  bool evict_input, evict_weights;
  int slots_at, inboxes_at, weights_at, inputs_at;  // In shared memory.

  const char* weights;  // [tile column][step][filter][bytes], swizzled as in shared memory.
  const ColumnGroup* columns;
  int depth;  // The bytes of an input pixel that one tile column reads.
  Divisor group_filters;
  int group_bytes;

  // Only for gemm.cuh.
  int bursts;                      // Of a block's share of the depth.
  Divisor chunks, taps_x, taps_y;  // A pass has taps_y * taps_x * chunks steps.
  int copied_rows;                 // Of a tile: all, unless the product has fewer.

  // Only for patch.cuh.
  Divisor tiles_y, tiles_x;
  // Only for an input that it packs.
  const char* source;
  long long source_strides[4];  // In bytes: image, channel, row, column.
  float source_scale, source_zero;
  Quantizer packing;

  // Only for epilogue.cuh.
  Port stores[2], loads[kMaxLoads];
  Quantizer quantizers[2];
  StepConstants constants;
  int filters;
  Divisor phase_filters;  // `filters`, rounded up to whole spans.
  int zero_point;
  const void* zero_point_at;  // Replaces zero_point unless it is null.
  const int* borders;         // [border class][column]: the sum of the weights that fall into the padding.

  const int* token_count;  // Of packed tokens: how many of the rows count.
};

}  // namespace octavo::cuda::hopper
