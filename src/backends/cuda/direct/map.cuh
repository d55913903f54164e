// Element-wise steps, conversions and copies between tensors of any strides.
#pragma once

#include "backends/cuda/direct/walk.cuh"

namespace octavo::cuda {

template <class Config, class Steps>
OCTAVO_INLINE void run_map(const MapParams& p) {
  let_next_kernel_start();
  const Place<Config> place(p.loops);
  if (place.count == 0) return;
  wait_for_previous_kernel();
  if constexpr (Config::kCopiesBits != 0) {
    place.template store_bits<Steps>(p, place.template load_input<0, Steps>(p));
  } else {
    float y[Config::kRun] = {};
    place.template finish<Steps>(p, y, place.template load_inputs<Steps>(p));
  }
}

}  // namespace octavo::cuda
