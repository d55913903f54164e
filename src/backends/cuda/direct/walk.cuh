// A thread's place in a walk, and its run of elements in each operand. A run is one access where it is
// contiguous, aligned and whole; otherwise it moves element by element, and touches nothing past its end.
#pragma once

#include "backends/cuda/direct/elements.cuh"
#include "backends/cuda/direct/walk_params.h"

namespace octavo::cuda {

// What the steps read, for each element of a run. The spare entry keeps the array from being empty.
template <class Steps, int n>
struct Loaded {
  float at[n][Steps::Loads::kCount + 1];
};

template <class Config>
struct Place {
  static constexpr int n = Config::kRun;
  u32 index[Config::kLoops];
  s64 first;  // Along the runs' axis.
  int count;  // The elements of the run that exist: none in a thread with no work.

  Place() = default;

  OCTAVO_INLINE explicit Place(const Loops& loops) {
    u32 number = thread_number<Config::kThreads>(loops.reverse);
    const bool has_work = number < loops.threads;
#pragma unroll
    for (int i = 0; i + 1 < Config::kLoops; ++i) index[i] = split_off(number, loops.extents[i]);
    index[Config::kLoops - 1] = number;
    u32 run = index[0];
    if constexpr (Config::kInterleaved != 0) run += index[2] * loops.extents[0].value;
    first = s64(run) * n;
    count = has_work ? max(min(loops.length - first, s64(n)), s64(0)) : 0;
  }

  template <class T, int access>
  OCTAVO_INLINE T* address(const Walked& operand) const {
    s64 offset = access == kContiguous ? first : access == kStrided ? first * operand.strides[0] : 0;
#pragma unroll
    for (int i = 1; i < Config::kLoops; ++i)
      if (!Config::kInterleaved || i != 2) offset += index[i] * operand.strides[i];
    return static_cast<T*>(operand.data) + offset;
  }

  template <int access>
  OCTAVO_INLINE bool is_one_access(const Walked& operand) const {
    return n == 1 || (access == kContiguous && operand.aligned && count == n);
  }

  template <int access, class T>
  OCTAVO_INLINE Vector<T, n> load(const Walked& operand, const T* at) const {
    if (is_one_access<access>(operand)) return load_vector<n>(at);
    const s64 stride = access == kStrided ? operand.strides[0] : access == kContiguous ? 1 : 0;
    Vector<T, 1> elements[n] = {};
#pragma unroll
    for (int i = 0; i < n; ++i)
      if (i < count || access == kBroadcast) elements[i] = load_vector<1>(at + i * stride);
    Vector<T, n> run{};
#pragma unroll
    for (int i = 0; i < n; ++i) insert(run, i, elements[i]);
    return run;
  }

  template <int access, class T>
  OCTAVO_INLINE void store(const Walked& operand, const Vector<T, n>& run) const {
    T* at = address<T, access>(operand);
    if (is_one_access<access>(operand)) return store_vector(at, run);
    const s64 stride = access == kContiguous ? 1 : operand.strides[0];
#pragma unroll
    for (int i = 0; i < n; ++i)
      if (i < count) store_vector(at + i * stride, extract(run, i));
  }

  template <int k, class Steps>
  OCTAVO_INLINE auto load_input(const MapParams& p) const {
    using T = typename Steps::Loads::template At<k>;
    constexpr int kAccess = Config::kLoads[k];
    return load<kAccess>(p.loads[k], address<T, kAccess>(p.loads[k]));
  }

  template <class Steps>
  OCTAVO_INLINE Loaded<Steps, n> load_inputs(const MapParams& p) const {
    Loaded<Steps, n> loaded;
    unroll<Steps::Loads::kCount>([&]<int k>(Index<k>) {
      const auto run = load_input<k, Steps>(p);
#pragma unroll
      for (int i = 0; i < n; ++i) loaded.at[i][k] = element(run, Config::kLoads[k] == kBroadcast ? 0 : i);
    });
    return loaded;
  }

  // Applies the steps to the main operation's results, and stores them.
  template <class Steps>
  OCTAVO_INLINE void finish(const MapParams& p, float (&y)[n], const Loaded<Steps, n>& loaded) const {
#pragma unroll
    for (int i = 0; i < n; ++i) y[i] = Steps::apply(y[i], loaded.at[i], p.constants);
    store_values<Steps>(p, y);
  }

  template <class Steps, class Params, class T>
  OCTAVO_INLINE void store_bits(const Params& p, const Vector<T, n>& run) const {
    unroll<Steps::Stores::kCount>([&]<int k>(Index<k>) { store<Config::kStores[k]>(p.stores[k], run); });
  }

  template <class Steps, class Params>
  OCTAVO_INLINE void store_values(const Params& p, const float* y) const {
    unroll<Steps::Stores::kCount>([&]<int k>(Index<k>) {
      using T = typename Steps::Stores::template At<k>;
      store<Config::kStores[k]>(p.stores[k], to_stored<T, n>(y, Steps::quantizer(k, p.quantizers[k])));
    });
  }
};

}  // namespace octavo::cuda
