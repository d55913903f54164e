// ScatterElements and ScatterND, in three launches that meet in the workspace. Without a reduction it holds,
// for each run of the data, 1 + the last tuple that selects it. With one it holds each element in 64 bits.
#pragma once

#include "backends/cuda/nodes/params.h"
#include "backends/cuda/nodes/strided.cuh"

namespace octavo::cuda {

// -1 if an index is out of bounds.
template <class Index>
OCTAVO_INLINE s64 selected_run(const ScatterParams& p, u32 tuple) {
  const s64 start = offset_of(p.tuples.starts, tuple);
  s64 run = offset_of(p.origins, tuple);
  for (int i = 0; i < p.depth; ++i) {
    const s64 index = load<Index, s64>(p.tuples.starts, start + i * p.tuples.step);
    if (index < -p.sizes[i] || index >= p.sizes[i]) return report_index(p.fault, index), -1;
    run += (index < 0 ? index + p.sizes[i] : index) * p.steps[i];
  }
  return run;
}

template <ScatterReduction kReduction, class T>
OCTAVO_INLINE void reduce_atomically(T* total, T x) {
  u64* const word = reinterpret_cast<u64*>(total);
  if constexpr (kReduction == ScatterReduction::kAdd && kSame<T, double>) {
    atomicAdd(total, x);
  } else if constexpr (kReduction == ScatterReduction::kAdd) {
    atomicAdd(word, u64(x));
  } else {
    union {
      u64 bits;
      T value;
    } seen{*word}, wanted;
    for (;;) {
      if constexpr (kReduction != ScatterReduction::kMul) {
        if (!((kReduction == ScatterReduction::kMin ? x < seen.value : x > seen.value) || x != x)) return;
        wanted.value = x;
      } else if constexpr (kSame<T, double>) {
        wanted.value = seen.value * x;
      } else {
        wanted.bits = seen.bits * u64(x);
      }
      const u64 found = atomicCAS(word, seen.bits, wanted.bits);
      if (found == seen.bits) return;
      seen.bits = found;
    }
  }
}

template <class Config>
OCTAVO_INLINE void run_scatter(const ScatterParams& p) {
  using Data = typename Config::In0;
  using Updates = typename Config::In2;
  using Output = typename Config::Out0;
  constexpr auto kReduction = ScatterReduction(Config::kReduction);
  let_next_kernel_start();
  const u32 number = blockIdx.x * Config::kThreads + threadIdx.x;
  if (number >= p.threads) return;
  u32 run = number;
  const u32 within = split_off(run, p.run);
  wait_for_previous_kernel();
  if constexpr (kReduction == ScatterReduction::kNone) {
    u32* owners = static_cast<u32*>(p.workspace);
    if (p.phase == ScatterParams::kStart) {
      owners[number] = 0;
    } else if (p.phase == ScatterParams::kUpdate) {
      if (const s64 to = selected_run<typename Config::In1>(p, number); to >= 0)
        atomicMax(owners + to, number + 1);
    } else {
      const u32 owner = owners[run];
      store<Output>(p.output, offset_of(p.output, number),
                    owner == 0 ? load<Data, Wide<Data>>(p.data, offset_of(p.data, number))
                               : load<Updates, Wide<Data>>(
                                     p.updates, offset_of(p.updates, (owner - 1) * p.run.value + within)));
    }
  } else {
    using Total = typename Types<Wide<Data>, double>::template At<kIsReal<Data>>;
    Total* totals = static_cast<Total*>(p.workspace);
    if (p.phase == ScatterParams::kStart) {
      totals[number] = load<Data, Total>(p.data, offset_of(p.data, number));
    } else if (p.phase == ScatterParams::kUpdate) {
      if (const s64 to = selected_run<typename Config::In1>(p, run); to >= 0)
        reduce_atomically<kReduction>(totals + to * p.run.value + within,
                                      load<Updates, Total>(p.updates, offset_of(p.updates, number)));
    } else {
      store<Output>(p.output, offset_of(p.output, number), totals[number]);
    }
  }
}

}  // namespace octavo::cuda
