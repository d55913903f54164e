// Resize and Pad. Runs lie along an axis that has no table, so all their elements share the taps.
#pragma once

#include "backends/cuda/direct/walk.cuh"

namespace octavo::cuda {

template <class Config>
struct Resampler {
  using T = typename Config::Input;
  static constexpr int n = Config::kRun, kAccess = Config::kLoads[0];
  const ResampleParams& p;
  const Place<Config>& place;
  bool fills = false;

  template <int level>
  OCTAVO_INLINE u32 entry(int tap) const {
    constexpr int kLoop = Config::kTableLoops[level], kTaps = Config::kTaps[level];
    return place.index[kLoop] * kTaps + tap;
  }

  // Once a tap is the fill value nothing more may be read, since the input may even be empty.
  template <int level>
  OCTAVO_INLINE const T* step(const T* from, int tap) {
    const int position = p.tables[level].positions[entry<level>(tap)];
    fills |= position < 0;
    return from + position * p.tables[level].stride;
  }

  OCTAVO_INLINE Vector<T, n> load(const T* from) const {
    return fills ? Vector<T, n>{} : place.template load<kAccess>(p.input, from);
  }

  OCTAVO_INLINE float value(const Vector<T, n>& run, int i) const { return real_value(run, i, p.codes); }

  // Any number of taps, one after the other.
  template <int level>
  OCTAVO_INLINE void interpolate(const T* from, float (&y)[n]) {
    if constexpr (level == Config::kTables) {
      const Vector<T, n> run = load(from);
#pragma unroll
      for (int i = 0; i < n; ++i) y[i] = value(run, i);
    } else if constexpr (Config::kTaps[level] == 1) {
      interpolate<level + 1>(step<level>(from, 0), y);
    } else {
      constexpr int kTaps = Config::kTaps[level];
#pragma unroll
      for (int i = 0; i < n; ++i) y[i] = 0;
#pragma unroll 1
      for (int tap = 0; tap < kTaps; ++tap) {
        const float weight = p.tables[level].weights[entry<level>(tap)];
        float x[n];
        interpolate<level + 1>(step<level>(from, tap), x);
#pragma unroll
        for (int i = 0; i < n; ++i) y[i] = fmaf(weight, x[i], y[i]);
      }
    }
  }

  // The common case, for runs that are one access each. All four are in flight together.
  OCTAVO_INLINE void interpolate_bilinear(const T* from, float (&y)[n]) {
    Vector<T, n> runs[4];
    const T* corners[4];
    float weights[2][2];
#pragma unroll
    for (int i = 0; i < 4; ++i) corners[i] = step<1>(step<0>(from, i / 2), i % 2);
#pragma unroll
    for (int tap = 0; tap < 2; ++tap) {
      weights[0][tap] = p.tables[0].weights[entry<0>(tap)];
      weights[1][tap] = p.tables[1].weights[entry<1>(tap)];
    }
    if (fills) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) runs[i] = load_vector<n>(corners[i]);
    const auto mix = [&](int level, float a, float b) {
      return fmaf(weights[level][1], b, fmaf(weights[level][0], a, 0.0f));
    };
#pragma unroll
    for (int i = 0; i < n; ++i)
      y[i] =
          mix(0, mix(1, value(runs[0], i), value(runs[1], i)), mix(1, value(runs[2], i), value(runs[3], i)));
  }

  OCTAVO_INLINE void compute(const T* from, float (&y)[n]) {
    if constexpr (Config::kBilinear != 0) {
      if (place.template is_one_access<kAccess>(p.input)) return interpolate_bilinear(from, y);
    }
    interpolate<0>(from, y);
  }
};

template <class Config, class Steps>
OCTAVO_INLINE void run_resample(const ResampleParams& p) {
  using R = Resampler<Config>;
  let_next_kernel_start();
  const Place<Config> place(p.loops);
  if (place.count == 0) return;
  wait_for_previous_kernel();
  R resampler{p, place};
  const typename R::T* from = place.template address<typename R::T, R::kAccess>(p.input);
  if constexpr (Config::kCopiesBits != 0) {
    unroll<Config::kTables>([&]<int level>(Index<level>) { from = resampler.template step<level>(from, 0); });
    auto run = resampler.load(from);
#pragma unroll
    for (int i = 0; i < run.kWords; ++i)
      if (resampler.fills) run.words[i] = p.fill_words[i % 2];
    place.template store_bits<Steps>(p, run);
  } else {
    float y[R::n] = {};
    resampler.compute(from, y);
#pragma unroll
    for (int i = 0; i < R::n; ++i) y[i] = resampler.fills ? p.fill : y[i];
    place.template store_values<Steps>(p, y);
  }
}

}  // namespace octavo::cuda
