// The statistics of a norm whose rows are too long for a block each. The first kernel reduces *slabs* of
// positions column by column, and the second merges those of a row.
#pragma once

#include "backends/cuda/direct/elements.cuh"
#include "backends/cuda/direct/moments_params.h"
#include "backends/cuda/direct/team.cuh"

namespace octavo::cuda {

// Team's lanes lie along the positions, and its rows are runs of columns.
template <class Config, class Steps>
OCTAVO_INLINE void run_slab_moments(const MomentsParams& p) {
  using T = typename Config::Input;
  constexpr int n = Config::kRun, kSlab = Config::kLanes * MomentsParams::kTurns;
  let_next_kernel_start();
  Team<Config> team;
  const int image = blockIdx.x / p.slabs, slab = blockIdx.x % p.slabs,
            count = min(kSlab, p.positions - slab * kSlab);
  const int wanted = (blockIdx.y * Config::kRows + team.number) * n,
            column = min(wanted, Config::kColumns - n);
  const T* first = static_cast<const T*>(p.input) + image * p.image_stride +
                   s64(slab) * kSlab * p.position_stride + column;
  wait_for_previous_kernel();

  // Sums around one of the slab's own elements lose nothing to a large mean.
  const Vector<T, n> pivot = load_vector<n>(first);
  Vector<T, n> runs[MomentsParams::kTurns];
#pragma unroll
  for (int turn = 0; turn < MomentsParams::kTurns; ++turn) {
    const int position = turn * Config::kLanes + team.lane;
    runs[turn] = position < count ? load_vector<n>(first + position * p.position_stride) : pivot;
  }
#pragma unroll
  for (int i = 0; i < n; ++i) {
    const float centre = real_value(pivot, i, p.codes);
    float sum = 0, squares = 0;
#pragma unroll
    for (int turn = 0; turn < MomentsParams::kTurns; ++turn) {
      const float x = real_value(runs[turn], i, p.codes) - centre;
      sum += x;
      squares = fmaf(x, x, squares);
    }
    const auto plus = [](float a, float b) { return a + b; };
    sum = team.reduce(sum, plus);
    squares = team.reduce(squares, plus);
    if (team.lane != 0 || wanted != column) continue;
    const float shift = sum / count;
    reinterpret_cast<float2*>(p.parts)[(s64(image) * Config::kColumns + column + i) * p.slabs + slab] =
        make_float2(centre + shift, clip(fmaf(-shift, sum, squares), 0, squares));
  }
}

// A block for each row. Every column gets its row's results, so that the map reads them as it does its input.
template <class Config, class Steps>
OCTAVO_INLINE void run_row_moments(const MomentsParams& p) {
  let_next_kernel_start();
  Team<Config> team;
  const s64 first_column = s64(blockIdx.x) * Config::kRowColumns;
  const float2* parts = reinterpret_cast<const float2*>(p.parts) + first_column * p.slabs;
  const auto weighted_mean = [&](auto term) {
    float sum = 0;
#pragma unroll 4
    for (int i = team.lane; i < Config::kRowColumns * p.slabs; i += Config::kLanes)
      sum += term(parts[i], float(min(Config::kSlab, p.positions - i % p.slabs * Config::kSlab)));
    return team.reduce(sum, [](float a, float b) { return a + b; }) /
           (float(p.positions) * Config::kRowColumns);
  };
  wait_for_previous_kernel();
  const float centre = parts[0].x;
  const float mean =
      centre + weighted_mean([&](float2 part, float count) { return count * (part.x - centre); });
  const float variance = weighted_mean(
      [&](float2 part, float count) { return fmaf(count * (part.x - mean), part.x - mean, part.y); });
  for (int i = team.lane; i < Config::kRowColumns; i += Config::kLanes) {
    p.means[first_column + i] = mean;
    p.factors[first_column + i] = rsqrtf(variance + p.epsilon);
  }
}

}  // namespace octavo::cuda
