// The transforms of integer Winograd; dense/winograd.cpp says why they are exact.
#pragma once

#include "backends/cpu/dense/simd/vectors.h"

namespace octavo::cpu::dense {

// Along one axis, from consecutive vectors to vectors `step` apart.
template <int Side, class Words>
[[gnu::always_inline]] static inline void transform_weights(const Words* g, Words* u, ptrdiff_t step) {
  const Words ends = g[0] + g[2];
  if constexpr (Side == 2) {
    u[0] = 2 * g[0], u[step] = ends + g[1], u[2 * step] = ends - g[1], u[3 * step] = 2 * g[2];
  } else {
    // The last should be 24 * g[2], which would leave int16. transform_sums supplies the missing 4.
    u[0] = 6 * g[0], u[step] = -4 * (ends + g[1]), u[2 * step] = -4 * (ends - g[1]);
    u[3 * step] = g[0] + 2 * g[1] + 4 * g[2], u[4 * step] = g[0] - 2 * g[1] + 4 * g[2],
          u[5 * step] = 6 * g[2];
  }
}

template <int Side, class Words>
[[gnu::always_inline]] static inline void transform_pixels(const Words* d, Words* v, ptrdiff_t step) {
  if constexpr (Side == 2) {
    v[0] = d[0] - d[2], v[step] = d[1] + d[2], v[2 * step] = d[2] - d[1], v[3 * step] = d[1] - d[3];
  } else {
    const Words p = d[4] - 4 * d[2], q = d[3] - 4 * d[1], r = d[4] - d[2], s = d[3] - d[1];
    v[0] = 4 * (d[0] - d[2]) + r, v[step] = p + q, v[2 * step] = p - q;
    v[3 * step] = r + 2 * s, v[4 * step] = r - 2 * s, v[5 * step] = d[5] - d[3] - 4 * s;
  }
}

template <int Side, class Unsigned>
[[gnu::always_inline]] static inline void transform_sums(const Unsigned* m, Unsigned* y, ptrdiff_t step) {
  if constexpr (Side == 2) {
    y[0] = m[0] + m[1] + m[2], y[step] = m[1] - m[2] - m[3];
  } else {
    const Unsigned p = m[1] + m[2], q = m[1] - m[2], r = m[3] + m[4], s = m[3] - m[4];
    y[0] = m[0] + p + r, y[step] = q + 2 * s, y[2 * step] = p + 4 * r, y[3 * step] = q + 8 * s + 4 * m[5];
  }
}

template <class V, int Side>
static void transform_input_tile(const uint8_t* const* pixels, int channels, uint8_t flip, uint8_t* to,
                                 ptrdiff_t point_bytes) {
  using Words = typename V::Words;
  constexpr int kIn = Side + 2;
  const auto flips = splat<Words>(int16_t{flip});
  for (int channel = 0; channel < channels; channel += 2 * V::kLanes, to += V::kBytes) {
    Words half[kIn * kIn];
    OCTAVO_UNROLL for (int x = 0; x < kIn; ++x) {
      Words column[kIn];
      OCTAVO_UNROLL for (int y = 0; y < kIn; ++y) column[y] =
          (V::bytes_as_words(pixels[y * kIn + x] + channel) ^ flips) - 128;
      transform_pixels<Side>(column, half + x, kIn);
    }
    uint8_t* point = to;
    OCTAVO_UNROLL for (int y = 0; y < kIn; ++y) {
      Words row[kIn];
      transform_pixels<Side>(half + y * kIn, row, 1);
      OCTAVO_UNROLL for (int x = 0; x < kIn; ++x, point += point_bytes) store(point, row[x]);
    }
  }
}

template <class V, int Side>
static void transform_output_tile(const int32_t* products, ptrdiff_t point_sums, int columns, int height,
                                  int width, int32_t* sums) {
  using Unsigned = typename V::Unsigned;
  constexpr int kIn = Side + 2;
  constexpr uint32_t kInverseOf9 = 0x38E38E39;
  static_assert(kInverseOf9 * 9 == 1);
  for (int first = 0; first < columns; first += V::kLanes) {
    Unsigned half[Side * kIn];
    OCTAVO_UNROLL for (int x = 0; x < kIn; ++x) {
      Unsigned column[kIn];
      OCTAVO_UNROLL for (int y = 0; y < kIn; ++y) column[y] =
          load<Unsigned>(products + (y * kIn + x) * point_sums + first);
      transform_sums<Side>(column, half + x, kIn);
    }
    for (ptrdiff_t y = 0; y < height; ++y) {
      Unsigned row[Side];
      transform_sums<Side>(half + y * kIn, row, 1);
      // What lies beyond `width` is overwritten by the next row, or never read.
      OCTAVO_UNROLL for (int x = 0; x < Side; ++x) {
        using Ints = typename V::Ints;
        store(sums + (y * width + x) * kPanel + first,
              Side == 2 ? Ints(row[x]) >> 2 : Ints(row[x] * kInverseOf9) >> 6);
      }
    }
  }
}

}  // namespace octavo::cpu::dense
