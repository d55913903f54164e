// Element-wise steps, conversions and copies between tensors of any strides.
#pragma once

#include "backends/cuda/direct/walk.cuh"

namespace octavo::cuda {

template <class Config, class Steps>
OCTAVO_INLINE void run_map(const MapParams& p) {
  constexpr int n = Config::kRun;
  let_next_kernel_start();
  const Place<Config> place(p.loops);
  if (place.count == 0) return;
  wait_for_previous_kernel();
  const auto load = [&]<int k>(Index<k>) {
    using T = typename Steps::Loads::template At<k>;
    constexpr int kAccess = Config::kLoads[k];
    return place.template load<kAccess>(p.loads[k], place.template address<T, kAccess>(p.loads[k]));
  };
  if constexpr (Config::kCopiesBits != 0) {
    place.template store_bits<Steps>(p, load(Index<0>()));
  } else {
    float loaded[n][Steps::Loads::kCount], y[n];
    unroll<Steps::Loads::kCount>([&]<int k>(Index<k> index) {
      const auto run = load(index);
#pragma unroll
      for (int i = 0; i < n; ++i) loaded[i][k] = element(run, Config::kLoads[k] == kBroadcast ? 0 : i);
    });
#pragma unroll
    for (int i = 0; i < n; ++i) y[i] = Steps::apply(0, loaded[i], p.constants);
    place.template store_values<Steps>(p, y);
  }
}

}  // namespace octavo::cuda
