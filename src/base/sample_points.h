// Where RoiAlign and GridSample read, one axis at a time. Like numerics.h, this compiles as C++ and under
// NVRTC. Whatever the coordinates, NaN included, each position is within its axis or is -1, which reads as 0.
#pragma once

#include "base/numerics.h"

namespace octavo {

struct AxisTaps {
  int positions[4];
  float weights[4];
};

struct RegionRule {
  float scale;
  int samples;  // In each bin, along each axis; 0 for about one in each pixel.
  bool half_pixel, maximum;
};

// A region, cut into bins along one axis. Samples outside the picture count as 0, so of a bin that is far
// larger than the picture only some are visited.
struct RegionAxis {
  float start, bin, samples;
  int visited, extent;
};

OCTAVO_INLINE RegionAxis region_axis(const RegionRule& rule, float from, float to, int bins, int extent) {
  const float shift = rule.half_pixel ? 0.5f : 0.0f, start = from * rule.scale - shift;
  const float length = to * rule.scale - shift - start;
  const float bin = (!rule.half_pixel && length < 1 ? 1.0f : length) / static_cast<float>(bins);
  if (rule.samples > 0) return {start, bin, static_cast<float>(rule.samples), rule.samples, extent};
  // Samples are then more than half a pixel apart, so these reach beyond the picture on both sides.
  const float samples = bin > 0 ? ceilf(bin) : 0.0f, enough = 2.0f * static_cast<float>(extent) + 8;
  return {start, bin, samples, static_cast<int>(fminf(samples, fminf(enough, 1 << 30))), extent};
}

// Two taps, for one of the bin's visited samples.
OCTAVO_INLINE AxisTaps region_taps(const RegionAxis& axis, int bin, int visit) {
  const float start = axis.start + static_cast<float>(bin) * axis.bin;
  float sample = static_cast<float>(visit);
  if (const float left_out = axis.samples - static_cast<float>(axis.visited); left_out > 0)
    sample += fmaxf(fminf(floorf((-1 - start) / axis.bin * axis.samples) - 2, left_out), 0.0f);
  const float x = start + (sample + 0.5f) * axis.bin / axis.samples;
  if (!(x >= -1 && x <= static_cast<float>(axis.extent)) || axis.extent == 0) return {{-1, -1}, {}};
  if (x >= static_cast<float>(axis.extent - 1)) return {{axis.extent - 1, axis.extent - 1}, {1, 0}};
  const int low = x > 0 ? static_cast<int>(x) : 0;
  const float fraction = x > 0 ? x - static_cast<float>(low) : 0.0f;
  return {{low, low + 1 < axis.extent ? low + 1 : low}, {1 - fraction, fraction}};
}

enum class GridPadding { kZeros, kBorder, kReflection };

struct GridRule {
  int taps;  // 1 for the nearest pixel, 2 for linear and 4 for cubic.
  GridPadding padding;
  bool align_corners;
};

OCTAVO_INLINE int padded_position(const GridRule& rule, int position, int extent) {
  if (position >= 0 && position < extent) return position;
  if (rule.padding == GridPadding::kZeros || extent == 0) return -1;
  if (rule.padding == GridPadding::kBorder || extent == 1) return position < 0 ? 0 : extent - 1;
  // The mirrors stand on the outermost pixels if corners are aligned, and otherwise beyond them.
  const long long beyond = rule.align_corners ? 0 : 1, period = 2 * (extent - 1 + beyond);
  const long long phase = (position % period + period) % period;
  return static_cast<int>(phase < extent ? phase : period - beyond - phase);
}

// Keys' kernel with a = -0.75, at a distance of at most 1, and at one between 1 and 2.
OCTAVO_INLINE float near_cubic(float x) { return (1.25f * x - 2.25f) * x * x + 1; }
OCTAVO_INLINE float far_cubic(float x) { return ((-0.75f * x + 3.75f) * x - 6) * x + 3; }

// `coordinate` runs from -1 to 1 over the axis.
OCTAVO_INLINE AxisTaps grid_taps(const GridRule& rule, float coordinate, int extent) {
  const auto size = static_cast<float>(extent);
  const float exact =
      rule.align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  const float x = fminf(fmaxf(exact, -1e9f), 1e9f), whole = rule.taps == 1 ? rintf(x) : floorf(x),
              t = x - whole;
  AxisTaps taps{{}, {1}};
  if (rule.taps == 2) taps = {{}, {1 - t, t}};
  if (rule.taps == 4) taps = {{}, {far_cubic(t + 1), near_cubic(t), near_cubic(1 - t), far_cubic(2 - t)}};
  for (int i = 0; i < rule.taps; ++i)
    taps.positions[i] = padded_position(rule, static_cast<int>(whole) + i - (rule.taps == 4 ? 1 : 0), extent);
  return taps;
}

}  // namespace octavo
