// Any product, as an implicit matrix multiplication on CUDA cores: rows are output pixels, columns are the
// filters of one group, and the depth runs over the taps and that group's channels.
//
// The unit of depth is a word: one float, or four codes. Each step stages 16 words in shared memory, while
// the next step's are on their way into registers.
#pragma once

#include "backends/cuda/direct/filters.cuh"

namespace octavo::cuda {

// The input position that an output position reads through a tap, or a negative number.
template <bool transposed>
OCTAVO_INLINE int source_position(int at, int tap, int stride, int dilation, int pad) {
  if (!transposed) return at * stride - pad + tap * dilation;
  const int spread = at + pad - tap * dilation;
  return spread % stride == 0 ? spread / stride : -1;
}

// Reads the chunks of one row of the implicit matrix. Whatever is not an input reads as the zero point.
template <class Config>
struct RowReader {
  using T = typename Config::Input;
  static constexpr int kChunk = kIs8Bit<T> ? 16 : 4;
  int image, y, x;

  OCTAVO_INLINE void start(const ProductParams& p, u32 pixel) {
    pixel = min(pixel, p.pixels - 1);
    x = split_off(pixel, p.columns);
    y = split_off(pixel, p.rows);
    image = pixel;
  }

  OCTAVO_INLINE Vector<T, kChunk> read(const ProductParams& p, int group, u32 chunk, int zero_point) const {
    const Windowing& w = p.window;
    const int channel = split_off(chunk, p.chunks_per_tap) * kChunk;
    const bool is_tap = chunk < p.taps;
    const int tap_x = split_off(chunk, p.window_columns), tap_y = chunk;
    const int from_y =
        source_position<Config::kTransposed>(y, tap_y, w.stride.y, w.dilation.y, w.pad_before.y);
    const int from_x =
        source_position<Config::kTransposed>(x, tap_x, w.stride.x, w.dilation.x, w.pad_before.x);
    const Vector<T, kChunk> padding = repeat_word<T, kChunk>(repeat_byte(zero_point));
    if (!is_tap || u32(from_y) >= w.input_size.y || u32(from_x) >= w.input_size.x) return padding;
    const T* first = address_of<T>(w.input, (image * w.input_size.y + from_y) * w.input_size.x + from_x,
                                   group * p.group_channels + channel);
    if (Config::kWholeChunks || (p.aligned && channel + kChunk <= p.group_channels))
      return load_vector<kChunk>(first);
    Vector<T, kChunk> gathered{};
#pragma unroll
    for (int i = 0; i < kChunk; ++i)
      insert(gathered, i, channel + i < p.group_channels ? load_vector<1>(first + i) : extract(padding, 0));
    return gathered;
  }

  static OCTAVO_INLINE uint4 to_words(const Vector<T, kChunk>& chunk) {
    const auto word = [&](int i) {
      return kSame<T, f16> ? __float_as_uint(element(chunk, i)) : chunk.words[i];
    };
    return make_uint4(word(0), word(1), word(2), word(3));
  }
};

template <class T, class S>
OCTAVO_INLINE S multiply_add(u32 x, u32 w, S sum) {
  if constexpr (kIs8Bit<T>) {
    return dot4<T>(x, w, sum);
  } else {
    return fmaf(__uint_as_float(x), __uint_as_float(w), sum);
  }
}

// Threads form a grid of kLanesY by kLanesX. Each sums kRows rows, kLanesY apart, by kQuads runs of four
// filters, kLanesX runs apart: so the lanes of a warp read adjacent words, or the same one.
template <class Config, class Steps>
OCTAVO_INLINE void run_product(const ProductParams& p) {
  using T = typename Config::Input;
  using Reader = RowReader<Config>;
  constexpr int kThreads = Config::kThreads, kTileRows = Config::kTileRows,
                kTileQuads = Config::kTileFilters / 4;
  constexpr int kLanesX = kTileQuads < 16 ? kTileQuads : 16, kLanesY = kThreads / kLanesX;
  constexpr int kRows = kTileRows / kLanesY, kQuads = kTileQuads / kLanesX;
  constexpr int kRowLoads = (4 * kTileRows + kThreads - 1) / kThreads;
  constexpr int kWeightLoads = (16 * kTileQuads + kThreads - 1) / kThreads;
  static_assert(kRows * kLanesY == kTileRows);
  // A fifth chunk puts neighbouring rows into different banks.
  __shared__ uint4 inputs[2][kTileRows][5], weights[2][16 * kTileQuads];

  let_next_kernel_start();
  u32 block = blockIdx.x;
  const u32 filter_tile = split_off(block, p.filter_tiles), first_pixel = block * kTileRows;
  u32 group = filter_tile;
  const int first_filter = split_off(group, p.tiles_per_group) * Config::kTileFilters;
  const int lane_x = threadIdx.x % kLanesX, lane_y = threadIdx.x / kLanesX;
  const uint4* tile_weights =
      static_cast<const uint4*>(p.filters.weights) + s64(filter_tile) * p.depth_steps * 16 * kTileQuads;
  Reader readers[kRowLoads];
#pragma unroll
  for (int i = 0; i < kRowLoads; ++i) readers[i].start(p, first_pixel + (i * kThreads + threadIdx.x) / 4);
  wait_for_previous_kernel();
  const int zero_point = input_zero_point<Config>(p.filters);

  Sum<Config> sums[kRows][4 * kQuads] = {};
  int input_sums[kRows] = {};
  Vector<T, Reader::kChunk> next_inputs[kRowLoads];
  uint4 next_weights[kWeightLoads];
#pragma unroll 1
  for (int step = -1; step < p.depth_steps; ++step) {
    const int next = step + 1;
    const bool more = next < p.depth_steps;
#pragma unroll
    for (int i = 0; i < kRowLoads; ++i)
      if (more && i * kThreads + threadIdx.x < 4 * kTileRows)
        next_inputs[i] = readers[i].read(p, group, 4 * next + threadIdx.x % 4, zero_point);
#pragma unroll
    for (int i = 0; i < kWeightLoads; ++i)
      if (const int at = i * kThreads + threadIdx.x; more && at < 16 * kTileQuads)
        next_weights[i] = tile_weights[s64(next) * 16 * kTileQuads + at];

#pragma unroll(kRows* kQuads > 4 ? 1 : 4)
    for (int chunk = 0; chunk < 4; ++chunk) {
      if (step < 0) break;
      Vector<u32, 4> w[4][kQuads];
#pragma unroll
      for (int i = 0; i < 4 * kQuads; ++i)
        w[i / kQuads][i % kQuads] =
            load_vector<4>(&weights[step % 2][(4 * chunk * kQuads + i) * kLanesX + lane_x].x);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const Vector<u32, 4> x = load_vector<4>(&inputs[step % 2][row * kLanesY + lane_y][chunk].x);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
#pragma unroll
          for (int f = 0; f < 4 * kQuads; ++f)
            sums[row][f] = multiply_add<T>(x.words[k], w[k][f / 4].words[f % 4], sums[row][f]);
          if constexpr (Config::kWeightZero != 0)
            input_sums[row] = dot4<T>(x.words[k], 0x01010101, input_sums[row]);
        }
      }
    }
    if (!more) break;

#pragma unroll
    for (int i = 0; i < kRowLoads; ++i)
      if (const int at = i * kThreads + threadIdx.x; at < 4 * kTileRows)
        inputs[next % 2][at / 4][at % 4] = Reader::to_words(next_inputs[i]);
#pragma unroll
    for (int i = 0; i < kWeightLoads; ++i)
      if (const int at = i * kThreads + threadIdx.x; at < 16 * kTileQuads)
        weights[next % 2][at] = next_weights[i];
    __syncthreads();
  }

  // A run of four would straddle two groups unless their size is a multiple of it.
  constexpr int n = Config::kStoreWidth;
#pragma unroll
  for (int f = 0; f < 4 * kQuads; f += n) {
    const int in_group = first_filter + 4 * (f / 4 * kLanesX + lane_x) + f % 4;
    if (in_group >= p.group_filters) break;
    const int filter = group * p.group_filters + in_group;
    const FilterTerms<Config, n> terms(p.filters, filter);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const u32 pixel = first_pixel + row * kLanesY + lane_y;
      int row_sums[n];
#pragma unroll
      for (int i = 0; i < n; ++i) {
        row_sums[i] = input_sums[row];
        if constexpr (kIs8Bit<T>) sums[row][f + i] += terms.offset(i, zero_point, 64 * p.depth_steps);
      }
      if (pixel < p.pixels)
        terms.template finish_sums<Steps>(p.epilogue, pixel, filter, &sums[row][f], row_sums);
    }
  }
}

}  // namespace octavo::cuda
