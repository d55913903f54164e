// Gather and its kin: a map whose first input is read through indices.
#pragma once

#include "backends/cuda/direct/walk.cuh"

namespace octavo::cuda {

template <class Config, class Steps>
OCTAVO_INLINE void run_lookup(const LookupParams& p) {
  using T = typename Config::Table;
  using Indices = typename Config::Indices;
  // Where a run shares its indices, it is one access to the table.
  constexpr int n = Config::kRun, kPlaces = Config::kSharesIndices ? 1 : n, kAccess = Config::kTableAccess;
  let_next_kernel_start();
  const Place<Config> place(p.loops);
  if (place.count == 0) return;
  wait_for_previous_kernel();

  s64 offsets[kPlaces] = {}, stray = 0;
  bool faults = false;
  unroll<Indices::kCount>([&]<int k>(Index<k>) {
    const LookupParams::Indexed& axis = p.indexed[k];
    const auto* indices = place.template address<typename Indices::template At<k>, kStrided>(axis.indices);
#pragma unroll
    for (int i = 0; i < kPlaces; ++i) {
      if (i >= place.count) continue;
      const s64 index = indices[i * axis.indices.strides[0]];
      const u64 position = index < 0 ? index + axis.size : index;
      if (position >= u64(axis.size)) faults = true, stray = index;
      offsets[i] += position * axis.stride;
    }
  });
  const auto loaded = place.template load_inputs<Steps>(p);
  if (faults) {
    p.fault[0] = 1;
    p.fault[1] = stray;
    return;
  }

  const T* table = place.template address<T, kAccess>(p.table);
  Vector<T, n> run{};
  if constexpr (Config::kSharesIndices != 0) {
    run = place.template load<kAccess>(p.table, table + offsets[0]);
  } else {
#pragma unroll
    for (int i = 0; i < n; ++i)
      if (i < place.count) insert(run, i, load_vector<1>(table + offsets[i] + i * p.table.strides[0]));
  }
  if constexpr (Config::kCopiesBits != 0) {
    place.template store_bits<Steps>(p, run);
  } else {
    float y[n];
#pragma unroll
    for (int i = 0; i < n; ++i) y[i] = real_value(run, i, p.codes);
    place.template finish<Steps>(p, y, loaded);
  }
}

}  // namespace octavo::cuda
