// Depthwise convolution. A thread computes a tile of outputs for four adjacent channels, from a patch of the
// input that it holds in registers. The outputs of a tile lie `dilation` apart, which makes the patch of a
// dilated window as compact as that of a plain one.
//
// A large window is taken one band of rows at a time, so that its weights fit the registers.
#pragma once

#include "backends/cuda/direct/filters.cuh"

namespace octavo::cuda {

template <class Config>
struct DepthwiseTile {
  using T = typename Config::Input;
  static constexpr int kRows = Config::kRows, kColumns = Config::kColumns, kWidth = Config::kWidth;
  static constexpr int kBand = Config::kBand, kStrideY = Config::kStrideY, kStrideX = Config::kStrideX;
  static constexpr int kPatchRows = (kRows - 1) * kStrideY + kBand;
  static constexpr int kPatchColumns = (kColumns - 1) * kStrideX + kWidth;
  // For each channel, a row of the window is this many words: of one float, or of four codes.
  static constexpr int kRowWords = kIs8Bit<T> ? (kWidth + 3) / 4 : kWidth;

  Vector<u32, 4> weights[kBand][kRowWords];
  Vector<T, 4> patch[kPatchRows][kPatchColumns];
  Sum<Config> sums[kRows][kColumns][4];
  int input_sums[kRows][kColumns][4] = {};

  // Channel c of the four pixels from an even `column`, in one word. Neighbouring words and the other
  // channels need the same inner permutations, and the compiler computes each once.
  OCTAVO_INLINE u32 run_of_codes(int row, int column, int c) const {
    const auto pixel = [&](int i) { return patch[row][min(column + i, kPatchColumns - 1)].words[0]; };
    const u32 pick = c < 2 ? 0x5140 : 0x7362;
    return __byte_perm(__byte_perm(pixel(0), pixel(1), pick), __byte_perm(pixel(2), pixel(3), pick),
                       c % 2 == 0 ? 0x5410 : 0x7632);
  }

  // dp4a sums along a word, but a pixel's word holds four channels. So the patch is transposed, after which
  // one instruction covers four taps. An output at an odd column moves its weights rather than its codes.
  OCTAVO_INLINE void add_codes(int row, int tap_row, int y, int x, int c) {
    const int shift = x * kStrideX % 2;
#pragma unroll
    for (int word = 0; word < kRowWords + 1; ++word) {
      if (4 * word >= shift + kWidth) break;
      const u32 codes = run_of_codes(row, x * kStrideX - shift + 4 * word, c);
      const u32 lower = word > 0 ? weights[tap_row][word - 1].words[c] : 0;
      const u32 upper = word < kRowWords ? weights[tap_row][word].words[c] : 0;
      sums[y][x][c] = dot4<T>(codes, shift == 0 ? upper : __byte_perm(lower, upper, 0x6543), sums[y][x][c]);
      if constexpr (Config::kWeightZero != 0) {
        u32 ones = 0;
#pragma unroll
        for (int i = 0; i < 4; ++i) ones |= u32(u32(4 * word + i - shift) < kWidth) << 8 * i;
        input_sums[y][x][c] = dot4<T>(codes, ones, input_sums[y][x][c]);
      }
    }
  }

  OCTAVO_INLINE void add_floats(int row, int tap_row, int y, int x, int c) {
#pragma unroll
    for (int tap = 0; tap < kWidth; ++tap)
      sums[y][x][c] = fmaf(element(patch[row][x * kStrideX + tap], c),
                           __uint_as_float(weights[tap_row][tap].words[c]), sums[y][x][c]);
  }

  // Row y of the tile.
  OCTAVO_INLINE void add_band(int y) {
#pragma unroll
    for (int tap_row = 0; tap_row < kBand; ++tap_row) {
#pragma unroll
      for (int i = 0; i < 4 * kColumns; ++i) {
        if constexpr (kIs8Bit<T>) {
          add_codes(y * kStrideY + tap_row, tap_row, y, i / 4, i % 4);
        } else {
          add_floats(y * kStrideY + tap_row, tap_row, y, i / 4, i % 4);
        }
      }
    }
  }

  OCTAVO_INLINE void load_weights(const DepthwiseParams& p, int quad, int first_row) {
    const u32* first = static_cast<const u32*>(p.filters.weights) + 4 * quad;
#pragma unroll
    for (int i = 0; i < kBand * kRowWords; ++i)
      weights[i / kRowWords][i % kRowWords] =
          load_vector<4>(first + 4 * (first_row * kRowWords + i) * p.quads);
  }

  OCTAVO_INLINE void load_patch(const Windowing& w, int image, int top, int left, int channel, u32 padding) {
#pragma unroll
    for (int row = 0; row < kPatchRows; ++row) {
      const int y = top + row * Config::kDilationY;
      const T* first = address_of<T>(w.input, (image * w.input_size.y + y) * w.input_size.x + left, channel);
#pragma unroll
      for (int column = 0; column < kPatchColumns; ++column) {
        const int x = column * Config::kDilationX;
        const T* at = column == 0 ? first : advance(first, x, w.input.pitch);
        patch[row][column] = repeat_word<T, 4>(padding);
        if (u32(y) < w.input_size.y && u32(left + x) < w.input_size.x)
          patch[row][column] = load_vector<4>(at);
      }
    }
  }
};

template <class Config, class Steps>
OCTAVO_INLINE void run_depthwise(const DepthwiseParams& p) {
  using Tile = DepthwiseTile<Config>;
  constexpr int kDilationY = Config::kDilationY, kDilationX = Config::kDilationX;
  let_next_kernel_start();
  const Windowing& w = p.window;
  u32 index = thread_number<Config::kThreads>(p.reverse);
  if (index >= p.threads) return;
  const int lane = split_off(index, p.chunk_quads);
  const u32 tile_x = split_off(index, p.tile_columns), tile_y = split_off(index, p.tile_rows);
  const int quad = split_off(index, p.chunks) * p.chunk_quads.value + lane, image = index;
  const int first_x = tile_x / kDilationX * kDilationX * Tile::kColumns + tile_x % kDilationX;
  const int first_y = tile_y / kDilationY * kDilationY * Tile::kRows + tile_y % kDilationY;

  Tile tile;
  const FilterTerms<Config, 4> terms(p.filters, 4 * quad);
  tile.load_weights(p, quad, 0);
  wait_for_previous_kernel();
  const int zero_point = input_zero_point<Config>(p.filters);
#pragma unroll
  for (int i = 0; i < Tile::kRows * Tile::kColumns * 4; ++i)
    tile.sums[i / 4 / Tile::kColumns][i / 4 % Tile::kColumns][i % 4] =
        terms.offset(i % 4, zero_point, Config::kHeight * Config::kWidth);

  const auto load_band = [&](int first_row) {
    tile.load_patch(w, image, first_y * Config::kStrideY - w.pad_before.y + first_row * kDilationY,
                    first_x * Config::kStrideX - w.pad_before.x, 4 * quad, repeat_byte(zero_point));
  };
  load_band(0);
#pragma unroll 1
  for (int row = Tile::kBand; row < Config::kHeight; row += Tile::kBand) {
#pragma unroll
    for (int y = 0; y < Tile::kRows; ++y) tile.add_band(y);
    tile.load_weights(p, quad, row);
    load_band(row);
  }
  // Each row is stored as soon as it is complete, which frees its registers.
#pragma unroll
  for (int y = 0; y < Tile::kRows; ++y) {
    tile.add_band(y);
    const int out_y = first_y + y * kDilationY;
    const int first_pixel = (image * w.output_size.y + out_y) * w.output_size.x + first_x;
#pragma unroll
    for (int x = 0; x < Tile::kColumns; ++x) {
      if (out_y < w.output_size.y && first_x + x * kDilationX < w.output_size.x)
        terms.template finish_sums<Steps>(p.epilogue, first_pixel + x * kDilationX, 4 * quad, tile.sums[y][x],
                                          tile.input_sums[y][x]);
    }
  }
}

}  // namespace octavo::cuda
