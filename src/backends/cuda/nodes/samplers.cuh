// RoiAlign and GridSample. They sum in the order of the reference.
#pragma once

#include "backends/cuda/nodes/params.h"
#include "backends/cuda/nodes/strided.cuh"

namespace octavo::cuda {

constexpr int kSampledChannels = SamplerParams::kChannels;

// A thread's part of the result.
template <class Config>
struct SampledPoint {
  const SamplerParams& p;
  u32 outer, group, point;
  s64 channels[kSampledChannels];  // In the picture. Those past its end repeat the last.

  OCTAVO_INLINE SampledPoint(const SamplerParams& params, u32 number) : p(params), outer(number) {
    if (p.channels_first) group = split_off(outer, p.groups);
    point = split_off(outer, p.points);
    if (!p.channels_first) group = split_off(outer, p.groups);
#pragma unroll
    for (int i = 0; i < kSampledChannels; ++i)
      channels[i] = min(group + i * p.groups.value, p.picture.extents[1].value - 1) * p.picture.strides[1];
  }

  OCTAVO_INLINE float pixel(s64 offset, int i) const {
    return load<typename Config::In0>(p.picture, offset + channels[i]);
  }

  // `offset` is that of the point in the first channel.
  OCTAVO_INLINE void write(s64 offset, const float* y) const {
#pragma unroll
    for (int i = 0; i < kSampledChannels; ++i)
      if (const u32 channel = group + i * p.groups.value; channel < p.output.extents[1].value)
        store<typename Config::Out0>(
            p.output, offset + outer * p.output.strides[0] + channel * p.output.strides[1], y[i]);
  }
};

template <class Config>
OCTAVO_INLINE void run_roi_align(const SamplerParams& p) {
  let_next_kernel_start();
  const u32 number = blockIdx.x * Config::kThreads + threadIdx.x;
  if (number >= p.threads) return;
  const SampledPoint<Config> at(p, number);
  u32 row = at.point;
  const u32 column = split_off(row, p.output.extents[3]);
  wait_for_previous_kernel();
  const s64 sample = load<typename Config::In2, s64>(p.samples, at.outer * p.samples.strides[0]);
  if (u64(sample) >= p.extents[0]) return report_index(p.fault, sample);
  const auto corner = [&](int i) {
    return load<typename Config::In1>(p.places, at.outer * p.places.strides[0] + i * p.places.strides[1]);
  };
  const RegionAxis rows = region_axis(p.region_rule, corner(1), corner(3), p.output.extents[2].value,
                                      p.extents[2]),
                   columns = region_axis(p.region_rule, corner(0), corner(2), p.output.extents[3].value,
                                         p.extents[3]);
  const float count = rows.samples * columns.samples;
  float results[kSampledChannels];
#pragma unroll
  for (float& result : results)
    result = p.region_rule.maximum && count > 0 ? __uint_as_float(0xff800000) : 0.0f;
  for (int down = 0; down < rows.visited; ++down) {
    const AxisTaps y = region_taps(rows, row, down);
    for (int across = 0; across < columns.visited; ++across) {
      const AxisTaps x = region_taps(columns, column, across);
      float taps[kSampledChannels][4] = {};
      if (y.positions[0] >= 0 && x.positions[0] >= 0) {
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          const s64 offset = sample * p.picture.strides[0] + y.positions[k / 2] * p.picture.strides[2] +
                             x.positions[k % 2] * p.picture.strides[3];
#pragma unroll
          for (int i = 0; i < kSampledChannels; ++i)
            taps[i][k] = y.weights[k / 2] * x.weights[k % 2] * at.pixel(offset, i);
        }
      }
#pragma unroll
      for (int i = 0; i < kSampledChannels; ++i) {
        const float* t = taps[i];
        results[i] = p.region_rule.maximum ? fmaxf(fmaxf(results[i], fmaxf(t[0], t[1])), fmaxf(t[2], t[3]))
                                           : results[i] + (t[0] + t[1] + t[2] + t[3]);
      }
    }
  }
#pragma unroll
  for (float& result : results) result = p.region_rule.maximum || !(count > 0) ? result : result / count;
  at.write(row * p.output.strides[2] + column * p.output.strides[3], results);
}

template <class Config, int kAxis>
OCTAVO_INLINE void add_grid_taps(const SampledPoint<Config>& at, const AxisTaps* axes, s64 offset,
                                 float weight, float* sums) {
  if constexpr (kAxis == Config::kAxes) {
#pragma unroll
    for (int i = 0; i < kSampledChannels; ++i) sums[i] += weight * at.pixel(offset, i);
  } else {
    // All 64 taps of a cubic volume would take long to compile.
#pragma unroll(kAxis + 1 < Config::kAxes && Config::kTaps == 4 ? 1 : Config::kTaps)
    for (int i = 0; i < Config::kTaps; ++i)
      if (const int position = axes[kAxis].positions[i]; position >= 0)
        add_grid_taps<Config, kAxis + 1>(at, axes, offset + position * at.p.picture.strides[2 + kAxis],
                                         weight * axes[kAxis].weights[i], sums);
  }
}

template <class Config>
OCTAVO_INLINE void run_grid_sample(const SamplerParams& p) {
  constexpr int kAxes = Config::kAxes;
  let_next_kernel_start();
  const u32 number = blockIdx.x * Config::kThreads + threadIdx.x;
  if (number >= p.threads) return;
  const SampledPoint<Config> at(p, number);
  s64 in_grid = at.outer * p.places.strides[0], in_output = 0;
  u32 point = at.point;
#pragma unroll
  for (int axis = kAxes - 1; axis >= 0; --axis) {
    const u32 position = split_off(point, p.output.extents[2 + axis]);
    in_grid += position * p.places.strides[1 + axis];
    in_output += position * p.output.strides[2 + axis];
  }
  wait_for_previous_kernel();
  const GridRule rule{Config::kTaps, p.grid_rule.padding, p.grid_rule.align_corners};
  AxisTaps axes[kAxes];
#pragma unroll
  for (int axis = 0; axis < kAxes; ++axis) {
    const s64 offset = in_grid + (kAxes - 1 - axis) * p.places.strides[1 + kAxes];
    axes[axis] = grid_taps(rule, load<typename Config::In1>(p.places, offset), p.extents[2 + axis]);
  }
  float sums[kSampledChannels] = {};
  add_grid_taps<Config, 0>(at, axes, at.outer * p.picture.strides[0], 1, sums);
  at.write(in_output, sums);
}

}  // namespace octavo::cuda
