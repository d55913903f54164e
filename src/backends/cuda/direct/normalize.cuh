// A map in which a thread takes Config::kTurns positions of loop 1, along which only the first load changes.
#pragma once

#include "backends/cuda/direct/moments_params.h"
#include "backends/cuda/direct/walk.cuh"
#include "backends/cuda/hopper/kernels/activations.cuh"

namespace octavo::cuda {

template <class Config, class Steps>
OCTAVO_INLINE void run_normalize(const NormalizeParams& p) {
  constexpr int n = Config::kRun;
  let_next_kernel_start();
  Place<Config> place(p.loops);
  if (place.count == 0) return;
  wait_for_previous_kernel();
  Loaded<Steps, n> loaded = place.template load_inputs<Steps>(p);
  float y[n] = {};
  if constexpr (Config::kTurns == 1) {
    place.template finish<Steps>(p, y, loaded);
  } else {
    const u32 first = place.index[1], apart = p.loops.extents[1].value;
    Vector<typename Steps::Loads::template At<0>, n> runs[Config::kTurns];
#pragma unroll
    for (int turn = 0; turn < Config::kTurns; ++turn) {
      // A turn past the end loads this thread's own first run again, since others may be overwriting theirs.
      place.index[1] = first + turn * apart < p.positions ? first + turn * apart : first;
      runs[turn] = place.template load_input<0, Steps>(p);
    }
#pragma unroll
    for (int turn = 0; turn < Config::kTurns; ++turn) {
      place.index[1] = first + turn * apart;
      if (place.index[1] >= p.positions) return;
#pragma unroll
      for (int i = 0; i < n; ++i) loaded.at[i][0] = element(runs[turn], i);
      place.template finish<Steps>(p, y, loaded);
    }
  }
}

}  // namespace octavo::cuda
