// Resize and Pad. Runs lie along an axis that has no table, so all their elements share the taps.
#pragma once

#include "backends/cuda/direct/walk.cuh"

namespace octavo::cuda {

// With `whole`, each run is one access. There is then no branch between the taps, so their loads overlap.
template <class Config, bool whole>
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

  template <int level>
  OCTAVO_INLINE const T* step(const T* from, int tap) {
    const int position = p.tables[level].positions[entry<level>(tap)];
    fills |= position < 0;
    return from + position * p.tables[level].stride;
  }

  // Once a tap is the fill value nothing more is read, since the input may even be empty.
  OCTAVO_INLINE Vector<T, n> load(const T* from) const {
    Vector<T, n> run{};
    if (!fills) run = whole ? load_vector<n>(from) : place.template load<kAccess>(p.input, from);
    return run;
  }

  template <int level>
  OCTAVO_INLINE void interpolate(const T* from, float (&y)[n]) {
    if constexpr (level == Config::kTables) {
      const Vector<T, n> run = load(from);
#pragma unroll
      for (int i = 0; i < n; ++i)
        y[i] = kIs8Bit<T> ? element(run, i, p.zero_point) * p.scale : element(run, i);
    } else if constexpr (Config::kTaps[level] == 1) {
      interpolate<level + 1>(step<level>(from, 0), y);
    } else {
      constexpr int kTaps = Config::kTaps[level];
#pragma unroll
      for (int i = 0; i < n; ++i) y[i] = 0;
#pragma unroll(whole && (kTaps == 2 || (kTaps <= 4 && level + 1 == Config::kTables)) ? kTaps : 1)
      for (int tap = 0; tap < kTaps; ++tap) {
        const float weight = p.tables[level].weights[entry<level>(tap)];
        float x[n];
        interpolate<level + 1>(step<level>(from, tap), x);
#pragma unroll
        for (int i = 0; i < n; ++i) y[i] = fmaf(weight, x[i], y[i]);
      }
    }
  }

  OCTAVO_INLINE void compute(const T* from, float (&y)[n]) {
    interpolate<0>(from, y);
#pragma unroll
    for (int i = 0; i < n; ++i) y[i] = fills ? p.fill : y[i];
  }
};

template <class Config, class Steps>
OCTAVO_INLINE void run_resample(const ResampleParams& p) {
  using R = Resampler<Config, false>;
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
    float y[R::n];
    if (place.template is_one_access<R::kAccess>(p.input)) {
      Resampler<Config, true>{p, place}.compute(from, y);
    } else {
      resampler.compute(from, y);
    }
    place.template store_values<Steps>(p, y);
  }
}

}  // namespace octavo::cuda
